"""What a cloud can take: capacity, drain plans, and whether a segment is ready."""
