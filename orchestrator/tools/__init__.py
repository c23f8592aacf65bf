"""What the commands of portctl do: the audit and its repairs, and planning."""
