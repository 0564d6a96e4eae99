"""A sampler in the shape of a meter, so that captures have the same regions as counts."""

from collections.abc import Callable
from pathlib import Path

from pytest_pmu.counters.sampling.sampler import Sampler
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Note, Scope, Tally


class SamplingMeter:
    begin: Callable[[], object] = tuple
    end: Callable[[], object] = tuple

    def __init__(self, spec: str | bool, scope: Scope, events: EventCatalog, root: Path) -> None:
        self._sampler: Sampler | None = None
        self._notes: tuple[Note, ...] = ()
        try:
            self._sampler = Sampler(spec, scope, events, root)
            self.begin, self.end = self._sampler.start, self._sampler.stop
        except PmuError as error:
            self._notes = (Note("no-capture", f"no capture was taken: {error}"),)

    def prepare(self) -> None:
        pass

    def collect(self) -> Tally:
        return Tally((), self._notes)

    def finish(self) -> Tally:
        """The capture of all its spans together."""
        if self._sampler is None:
            return self.collect()
        capture, profile = self._sampler.finish()
        return Tally((), tuple(self._sampler.notes), profile=profile, capture=capture)

    def close(self) -> None:
        if self._sampler:
            self._sampler.close()
