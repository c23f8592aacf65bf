"""Tempest, OpenStack's own test suite, on stock Nova and on the product. See ../README.md."""
