"""What `portctl status` checks: Nova's conductors, the cloud, and the service."""
