"""`benchmark.stats`: wall-clock times for the tests that read them. They are never recorded or gated."""

import statistics
from collections.abc import Sequence
from types import CoroutineType
from typing import Any

from pytest_pmu.plugin.benchmark.calls import Calls
from pytest_pmu.unpatched import time

_MOST_CALLS = 5
_MOST_SECONDS = 1.0


def time_further_calls(calls: Calls) -> list[float]:
    """A clock inside the counted calls would be counted with them. Empty for a coroutine function."""
    seconds: list[float] = []
    while len(seconds) < _MOST_CALLS and sum(seconds) < _MOST_SECONDS:
        args, kwargs = calls.prepare()
        started = time.perf_counter()
        if type(result := calls.function(*args, **kwargs)) is CoroutineType:
            result.close()  # its event loop has ended, or is busy with the test
            break
        seconds.append(time.perf_counter() - started)
    calls.finish()
    return seconds


class Timings:
    """Read as `stats["mean"]`, `stats.get("mean")` or `stats.stats.mean`, in seconds."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.data, self.sorted_data = list(seconds), sorted(seconds)
        self.rounds, self.iterations, self.total = len(seconds), 1, sum(seconds)
        self.min, self.max = min(seconds), max(seconds)
        self.mean, self.median = statistics.fmean(seconds), statistics.median(seconds)
        self.stddev = statistics.stdev(seconds) if self.rounds > 1 else 0.0
        quartiles = statistics.quantiles(seconds, method="inclusive") if self.rounds > 1 else [self.min]
        self.q1, self.q3 = quartiles[0], quartiles[-1]
        self.iqr = self.q3 - self.q1
        self.ops = 1 / self.mean if self.mean else 0.0

    @property
    def stats(self) -> "Timings":
        return self

    def __getitem__(self, name: str) -> Any:
        return self if name == "stats" else vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self if name == "stats" else vars(self).get(name, default)

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))
