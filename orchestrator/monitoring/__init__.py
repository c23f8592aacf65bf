"""Metrics, notifications, the status, and the history and observations that Nova sends."""
