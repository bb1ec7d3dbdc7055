"""What runs on a cluster: the agent, its cache root and mounts."""
