"""`pmu.imports`: what an import costs in a fresh interpreter."""
