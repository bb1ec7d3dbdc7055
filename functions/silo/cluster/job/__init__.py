"""Running a command, a launch file or a container with caches at /data."""
