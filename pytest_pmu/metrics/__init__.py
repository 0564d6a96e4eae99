"""Formulas, metrics and bounds."""
