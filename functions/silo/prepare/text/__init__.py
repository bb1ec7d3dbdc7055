"""From a record to one text, with the place and masks of each of its regions."""
