"""From samples to files."""
