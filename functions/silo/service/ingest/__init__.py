"""How a version is made: a request, then plan, copy and seal."""
