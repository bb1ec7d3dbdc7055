"""One thin module per Lambda."""
