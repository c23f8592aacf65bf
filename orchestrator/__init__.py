"""The services and commands that run the lifecycle in `flows`."""
