"""Runs' folders: what they record, pushing them to the silo and pruning them."""
