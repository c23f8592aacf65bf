"""The drop-ins' decisions, as pure functions. No module here imports Nova."""
