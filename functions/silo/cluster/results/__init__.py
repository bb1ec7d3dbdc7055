"""Runs' folders: finding their models, pushing them to the silo and pruning them."""
