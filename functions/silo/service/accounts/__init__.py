"""Who may do what: organisations, members, tokens and sessions."""
