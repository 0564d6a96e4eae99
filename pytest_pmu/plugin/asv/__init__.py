"""--pmu-asv: running the benchmarks of an airspeed velocity (asv) suite as tests."""
