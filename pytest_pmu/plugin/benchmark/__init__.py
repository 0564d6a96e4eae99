"""--pmu-benchmark: serving suites that were written for pytest-benchmark or CodSpeed."""

import pytest

_NAME = "pmu-benchmark"


def serve_benchmarks(config: pytest.Config) -> None:
    """Take those plugins' place. It may be called again, and is best called before conftest files load."""
    from pytest_pmu.plugin.benchmark import originals, suite

    originals.retire(config.pluginmanager)
    if not config.pluginmanager.has_plugin(_NAME):
        originals.provide_modules(config)
        originals.provide_plugins(config)
        config.pluginmanager.register(suite, _NAME)
