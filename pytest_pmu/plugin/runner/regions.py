"""The regions of one test in one pass: its body, or what it measures through the fixtures."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Literal

import pytest

from pytest_pmu.errors import BadLookup, NotCounted, PmuError
from pytest_pmu.gate.noise import only_round, over_rounds
from pytest_pmu.gate.strict import LAZY_RESULT
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Reading, Tally
from pytest_pmu.plugin.runner import schedule
from pytest_pmu.plugin.runner.instruments import Instruments
from pytest_pmu.plugin.runner.job import Job, Region, Repeats, Series
from pytest_pmu.plugin.runner.probe import Shape, Stretch, call_in

if TYPE_CHECKING:
    from subprocess import CompletedProcess

Phase = Literal["first", "warmup", "round"]

REPEAT_FAILED = (
    "a repeat failed ({}), so the first run's count stands, without warm-up or gauged noise. "
    "If it cannot run twice, say rounds=1, warmup=0."
)


class Regions:
    def __init__(self, job: Job, instruments: Instruments, before_repeat: Callable[[int], None]) -> None:
        """`before_repeat` is told of each repeat of a callable: its round's number, or 0 for a warm-up."""
        self.job = job
        self.instruments = instruments
        self.series: dict[Region, Series] = {}
        self.notes: list[str] = []
        self.body_finished = False
        self.not_counted: str | None = None
        self.only_commands = True
        self.latest: Counts | None = None
        self._before_repeat = before_repeat
        self._phase: Phase = "first"
        self._names: dict[str, int] = {}
        self._body: Stretch | None = None

    def start_run(self, phase: Phase) -> None:
        self._phase, self.body_finished = phase, False
        self._names.clear()

    def body(self, shape: Shape) -> Stretch | None:
        """The stretch for the test's body, unless the test is known to measure regions instead."""
        if not self.job.body or self._names or self.series.keys() - {None}:
            return None
        self._body = self._stretch(None, shape)
        return self._body

    def block(self, name: str) -> Stretch:
        region = self.claim(name)
        self.instruments.catalog()  # now, or the first metric that is looked up inside would load it there
        self.latest = counts = self.instruments.counts(
            lambda: self._readings(region, stretch.tally, ended=stretch.ended)
        )
        stretch = self._stretch(region, "block", counts)
        return stretch

    def claim(self, name: str) -> str:
        """A name that no other region of this run has. From here on the body as a whole is not measured."""
        if self._body:
            body, self._body = self._body, None
            body.abandon()
        self._names[name] = self._names.get(name, 0) + 1
        return name if self._names[name] == 1 else self.claim(f"{name}#{self._names[name]}")

    def add(self, region: Region, tally: Tally, *, own_events: bool = False) -> None:
        """Keep the tally of a region that runs once in each run of the test."""
        if self._phase == "first":
            backend = "perf" if own_events else self.job.backend
            self.series[region] = Series(region, backend, tally, own_events=own_events)
        elif self._phase == "round" and region in self.series:
            self.series[region].rounds.append(tally)

    def command(self, name: str, argv: Any, options: Mapping[str, Any]) -> "CompletedProcess[Any]":
        region = self.claim(name)
        if self._phase == "round" and self.job.repeats.steady and options.get("env") is None:
            # The size of its environment moves a program's stack and heap, as shifting does for ours.
            rounds = len(self.series[region].rounds) if region in self.series else 0
            options = {**options, "env": {**os.environ, "PYTEST_PMU_ROUND": "x" * (rounds * 1336 % 4096)}}
        completed, tally = self.instruments.run_command(region, argv, options, count=self._phase != "warmup")
        if tally:
            self.add(region, tally)
        self.latest = self.instruments.counts(partial(self._readings, region, tally))
        return completed

    def callable(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Callable[[], tuple[Sequence[Any], Mapping[str, Any]]],
        repeats: Repeats,
    ) -> Any:
        """Warm up and take rounds of a callable. The result is that of its first call."""
        __tracebackhide__ = True
        region = self.claim(name)
        if self.instruments.inside_region:  # repeats would be charged to the outer region
            stretch = self._stretch(region, "call")
            result = call_in(stretch, function, *arguments())
            self._check_result(name, region, result)
            self.latest = self.instruments.counts(partial(self._readings, region, stretch.tally))
            return result
        started = time.monotonic()
        stretch = self.instruments.stretch(region, "call", count=self._phase == "first")
        try:
            result = call_in(stretch, function, *arguments())
        finally:  # a test may expect the exception, and its bounds still apply
            if stretch.tally:
                self.series[region] = Series(region, self.job.backend, stretch.tally, per_run=False)
        self._check_result(name, region, result)
        if stretch.tally and self.job.backend:
            self._repeat_callable(
                self.series[region], function, arguments, repeats, time.monotonic() - started
            )
        self.latest = self.instruments.counts(partial(self._readings, region, None))
        return result

    def _check_result(self, name: str, region: str, result: Any) -> None:
        """An outer region may be counting, so this calls no Python code."""
        kind = type(result)
        if kind is CoroutineType:
            result.close()
            self.series.pop(region, None)
            raise PmuError(f"{name} is asynchronous. Measure it as `with pmu.measure(): await {name}(…)`.")
        if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
            self.notes.append(name + LAZY_RESULT)

    def _repeat_callable(
        self,
        series: Series,
        function: Callable[..., Any],
        arguments: Callable[[], tuple[Sequence[Any], Mapping[str, Any]]],
        repeats: Repeats,
        first_took: float,
    ) -> None:
        cheap = self.job.backend == "python"
        try:
            for counted in schedule.repeat([series], repeats, first_took, cheap_warmup=cheap):
                self._before_repeat(len(series.rounds) + 1 if counted else 0)
                stretch = self.instruments.stretch(series.region, "call", count=counted)
                call_in(stretch, function, *arguments())
                if stretch.tally:
                    series.rounds.append(stretch.tally)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            series.rounds[:] = [series.first]
            self.notes.append(REPEAT_FAILED.format(f"{type(error).__name__}: {error}"[:200]))

    def _stretch(self, region: Region, shape: Shape, value: object = None) -> Stretch:
        self.only_commands = False
        stretch = self.instruments.stretch(region, shape, count=self._phase != "warmup", value=value)

        def keep() -> None:
            if region is None:
                self._body = None
            if stretch.tally:
                self.add(region, stretch.tally)

        stretch.on_end = keep
        return stretch

    def _readings(self, region: Region, tally: Tally | None, *, ended: bool = True) -> list[Reading]:
        """What the test sees: this run's tally, or else the figures so far, over those of other passes."""
        if self.job.idle_because:
            raise NotCounted("the region", self.job.idle_because)
        if not ended:
            raise BadLookup("the region", "it has not ended. Read its counts after the `with` block.")
        readings = {reading.name: reading for reading in (*self.job.absent, *self.job.known.get(region, ()))}
        if tally:
            readings.update((reading.name, only_round(reading)) for reading in tally.readings)
        elif series := self.series.get(region):
            readings.update((reading.name, reading) for reading in summarise(series, gauge=False))
        return list(readings.values())


def summarise(series: Series, *, gauge: bool) -> list[Reading]:
    """One reading for each event of a series."""
    if not (series.rounds or gauge):
        return list(map(only_round, series.first.readings))
    columns: dict[str, list[Reading]] = {reading.name: [] for reading in series.first.readings}
    for tally in series.rounds:
        for reading in tally.readings:
            columns.get(reading.name, []).append(reading)
    return [
        over_rounds(columns[first.name] or [first], first, gauge=gauge) for first in series.first.readings
    ]
