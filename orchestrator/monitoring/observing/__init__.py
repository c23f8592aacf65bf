"""Observe mode: what we would have done with the boots that stock Nova serves."""
