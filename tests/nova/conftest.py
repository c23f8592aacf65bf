from importlib import metadata

# These tests use the ledger, which cannot run in the environment of Nova 29.
collect_ignore = ["test_reporting.py"] if metadata.version("SQLAlchemy").startswith("1.") else []
