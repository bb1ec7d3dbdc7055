"""The use cases. What all of them share stands here; the rest is grouped by subject."""
