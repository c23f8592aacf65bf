"""The deprecated nova-network backend: its graphs, its tasks and its writes."""
