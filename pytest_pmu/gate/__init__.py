"""Noise, tolerances and verdicts."""
