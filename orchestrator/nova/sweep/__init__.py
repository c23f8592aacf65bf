"""Clean up after what no conductor sees: deletes, aborted builds, dead conductors and moves."""
