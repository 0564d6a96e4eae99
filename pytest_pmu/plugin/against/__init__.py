"""The pytest side of `--pmu-against`."""
