"""The lifecycle of a server's ports, free of HTTP, SQL, RPC and configuration."""
