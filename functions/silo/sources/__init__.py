"""Where a version's files come from. Each source can list itself and read a range."""
