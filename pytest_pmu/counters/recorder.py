"""The capture that `Counters(sample=…)` takes of one region."""

import os
from pathlib import Path

from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.files import replacing
from pytest_pmu.model import Capture, Note, Profile, Scope

_DISTURBED = Note(
    "sampling-counted",
    "the counts include the work of sampling. Take them in a region without `sample` to compare them",
)


class Recorder:
    def __init__(self, spec: bool | str, scope: Scope, events: EventCatalog) -> None:
        from pytest_pmu.counters.sampling.sampler import Sampler

        self._sampler = Sampler(spec, scope, events, Path.cwd())
        self._pid = os.getpid()
        self.start = self._sampler.start
        self.abandon = self._sampler.close
        self.capture: Capture | None = None
        self.profile: Profile | None = None

    @property
    def notes(self) -> tuple[Note, ...]:
        return (_DISTURBED, *self._sampler.notes)

    def finish(self) -> None:
        if os.getpid() == self._pid:
            self.capture, self.profile = self._sampler.finish()

    def save(self, path: str | os.PathLike[str]) -> None:
        from pytest_pmu.profiles.payload import perf_data_in

        assert self.capture
        data = perf_data_in(self.capture.load(), "the capture")
        with replacing(Path(path)) as file:
            file.write(data)
