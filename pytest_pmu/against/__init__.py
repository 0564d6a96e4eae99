"""`--pmu-against`: today's tests on another revision's code, as this run's baseline."""
