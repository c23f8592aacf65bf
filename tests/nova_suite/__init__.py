"""Nova's own functional tests, run with our managers in place of Nova's."""
