"""Checks of a request: its form, the user's rights, the quota, the stage and the ports."""
