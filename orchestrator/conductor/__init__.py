"""Runs the graphs as journalled operations, and finishes those of dead workers."""
