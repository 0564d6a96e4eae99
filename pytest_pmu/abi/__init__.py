"""The kernel's perf_event structures."""
