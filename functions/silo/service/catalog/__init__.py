"""What is stored: finding, reading, sharing and deleting datasets and results."""
