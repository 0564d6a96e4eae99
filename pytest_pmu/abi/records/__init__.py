"""The records of a ring buffer or a perf.data file, to and from bytes."""
