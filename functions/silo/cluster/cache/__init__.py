"""A cache root: the agent that fills it, and the holds and budgets that decide what stays."""
