"""What a graph runs on: the engine, the gateways' protocols, and the parts of one run."""
