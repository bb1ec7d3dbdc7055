"""Turns raw records into training samples. It is handed its input and knows no network."""
