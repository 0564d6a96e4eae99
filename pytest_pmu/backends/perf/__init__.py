"""Counting with the kernel's perf_event."""
