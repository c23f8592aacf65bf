"""Alembic's scripts. Each must leave readable all that an earlier release stored."""
