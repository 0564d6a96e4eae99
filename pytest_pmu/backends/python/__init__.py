"""Counting bytecodes and Python calls, on any system."""
