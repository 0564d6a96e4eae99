"""The perf.data container."""
