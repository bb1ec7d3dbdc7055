"""The `silo` command. Modules import what is heavy inside their commands, to start quickly."""
