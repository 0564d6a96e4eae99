"""Regression testing with hardware counters.

The names in `__all__` are the public Python interface. Every submodule is private.

PYTEST_DONT_REWRITE
"""

from typing import TYPE_CHECKING

# pytest loads a plugin's modules slowly, to rewrite their asserts, and parses them in each run where it
# cannot write a cache. If it is loading this one, it is told to leave the others to Python.
getattr(__spec__.loader, "_must_rewrite", set()).discard(__name__)

from pytest_pmu import unpatched  # noqa: E402, F401  It must load before a test can patch anything.

__all__ = [
    "BenchmarkFixture",
    "Counters",
    "Counts",
    "NotCounted",
    "PmuError",
    "PmuFixture",
    "Reading",
    "mark",
]

if TYPE_CHECKING:
    from pytest_pmu.counters.counters import Counters
    from pytest_pmu.errors import NotCounted, PmuError
    from pytest_pmu.metrics.counts import Counts
    from pytest_pmu.model import Reading
    from pytest_pmu.plugin.benchmark.fixture import BenchmarkFixture
    from pytest_pmu.plugin.fixture import PmuFixture
    from pytest_pmu.plugin.marker import mark
    from pytest_pmu.version import __version__ as __version__

# Loaded on use: pytest imports this package in every run, measured or not.
_HOMES = {
    "BenchmarkFixture": "plugin.benchmark.fixture",
    "Counters": "counters.counters",
    "Counts": "metrics.counts",
    "NotCounted": "errors",
    "PmuError": "errors",
    "PmuFixture": "plugin.fixture",
    "Reading": "model",
    "mark": "plugin.marker",
    "__version__": "version",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
