"""A real Linux kernel on an emulated Arm PMU, for the tests that need hardware counters."""
