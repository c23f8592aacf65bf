"""The versioned RPC API: a typed client, the endpoint, and the wire format between them."""
