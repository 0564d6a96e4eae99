"""A sampler in the shape of a back end, so that captures have the same regions as counts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from pytest_pmu.backends.checks import Check
from pytest_pmu.counters.sampling.sampler import Sampler
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Note, Scope, Tally
from pytest_pmu.plugin.runner.job import Series


class RegionSampler:
    """Both the back end and its one meter."""

    name = "perf"
    begin: Callable[[], object] = tuple
    end: Callable[[], object] = tuple

    def __init__(self, spec: str | bool, events: EventCatalog, root: Path) -> None:
        self._make = partial(Sampler, spec, events=events, root=root)
        self._sampler: Sampler | None = None
        self._notes: tuple[Note, ...] = ()

    def why_not(self, event: Event) -> str | None:
        return "a capture counts nothing"

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        return []

    def conditions(self) -> Mapping[str, str]:
        return {}

    def checks(self) -> list[Check]:
        return []

    def open(self, groups: Pass, scope: Scope) -> "RegionSampler":
        try:
            self._sampler = self._make(scope)
        except PmuError as error:
            self._notes = (Note("no-capture", f"no capture was taken: {error}"),)
        else:
            self.begin, self.end = self._sampler.start, self._sampler.stop
        return self

    def prepare(self) -> None:
        pass

    def collect(self) -> Tally:
        return Tally((), self._notes)

    def add_capture_to(self, series: Series) -> None:
        if self._sampler:
            series.keep(*self._sampler.finish())
            series.rounds[:] = [Tally((), tuple(self._sampler.notes))]

    def close(self) -> None:
        if self._sampler:
            self._sampler.close()
