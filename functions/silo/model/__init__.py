"""Records, states, messages and errors. No I/O."""
