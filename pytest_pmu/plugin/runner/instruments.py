"""What one job counts or samples with, opened on use and closed together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import Backend
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import not_counted
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Reading, Tally
from pytest_pmu.plugin.runner.job import Job, Region
from pytest_pmu.plugin.runner.probe import Probe, Shape, Stretch

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from pytest_pmu.backends.perf.backend import PerfBackend
    from pytest_pmu.backends.valgrind.backend import ValgrindBackend
    from pytest_pmu.metrics.catalog import MetricCatalog
    from pytest_pmu.plugin.runner.sampling import RegionSampler

_open_stretches = attrgetter("open_stretches")


@dataclass(frozen=True, slots=True)
class Workshop:
    """What the measuring process has at hand, the same for every job."""

    root: Path
    catalog: Callable[[], "MetricCatalog"]
    valgrind: Backend | None = None
    """Only under valgrind."""
    isolated: bool = False
    """The process exists only to measure, so its state is ours to pin."""
    unpinned: tuple[str, ...] = ()

    def backend(self, job: Job) -> Backend | None:
        if job.backend == "python":
            from pytest_pmu.backends.python.backend import PythonBackend

            return PythonBackend(self.root if job.repeats.steady or job.profile else None)
        if job.backend == "valgrind" and job.repeats.steady and self.valgrind:
            from pytest_pmu.backends.valgrind.trampolines import TrampolineBackend, trampolines

            trampolines()  # built before the first region turns the slow instrumentation on
            if job.profile:
                return TrampolineBackend(self.valgrind, self.root)
        if job.backend == "valgrind":
            return self.valgrind
        return backend_named(job.backend) if job.backend and job.groups else None


class Instruments:
    def __init__(self, job: Job, workshop: Workshop) -> None:
        self._job = job
        self._workshop = workshop
        self._backend = workshop.backend(job)
        self._probes: dict[bool | tuple[Region], Probe] = {}
        """By whether they count; those that sample, by their region."""
        self.samplers: dict[Region, RegionSampler] = {}
        self._pinning: ExitStack | None = None
        self._closed = False

    @property
    def inside_region(self) -> bool:
        return any(map(_open_stretches, self._probes.values()))

    def catalog(self) -> "MetricCatalog":
        catalog = self._workshop.catalog()
        return catalog.extended(self._job.formulas) if self._job.formulas else catalog

    def counts(self, load: Callable[[], Sequence[Reading]]) -> Counts:
        return Counts(load, self.catalog)

    def stretch(self, region: Region, shape: Shape, *, count: bool, value: object = None) -> Stretch:
        self._start_region()
        job = self._job
        if count and job.sample:
            return Stretch(self._sampling_probe(region), shape, value)
        if count not in self._probes:
            counted = (self._backend, job.groups) if count else (None, ())
            self._probes[count] = Probe(*counted, job.scope, hush=bool(job.backend))
        return Stretch(self._probes[count], shape if count else None, value)

    def run_command(
        self, region: Region, argv: Any, options: Mapping[str, Any], *, count: bool
    ) -> "tuple[CompletedProcess[Any], Tally | None]":
        import subprocess

        self._start_region()
        job = self._job
        if count and job.sample:
            stretch = self.stretch(region, "call", count=True)
            with stretch:
                completed = subprocess.run(argv, **options)
            return completed, stretch.tally
        if not count or self._backend is None or job.profile:
            return subprocess.run(argv, **options), Tally(()) if count else None
        if job.backend == "valgrind":
            return cast("ValgrindBackend", self._backend).run_command(job.groups, job.scope, argv, options)
        if job.backend == "python":
            reason = "the python back end cannot see into another program. Name instructions instead."
            return subprocess.run(argv, **options), Tally(not_counted("python", job.groups, reason))
        meter = cast("PerfBackend", self._backend).open_command(job.groups, job.scope)
        try:
            meter.prepare()
            meter.begin()
            completed = subprocess.run(argv, **options)
            meter.end()
            return completed, meter.collect()
        finally:
            meter.close()

    def _start_region(self) -> None:
        if self._closed and not self._job.idle_because:
            raise PmuError("the test has been judged, so this region would not be. Measure before teardown.")
        self.pin()

    def pin(self) -> None:
        """Move to the job's CPUs, until `close`."""
        if self._job.affinity and not self._pinning:
            from pytest_pmu.counters.affinity import pinned_to

            pinning = ExitStack()
            pinning.enter_context(pinned_to(self._job.affinity))
            self._pinning = pinning

    def close(self) -> None:
        self._closed = True
        try:
            while self._probes:
                self._probes.popitem()[1].close()
        finally:
            if self._pinning:
                self._pinning.close()

    def _sampling_probe(self, region: Region) -> Probe:
        if region not in self.samplers:
            from pytest_pmu.plugin.runner.sampling import RegionSampler

            sampler = RegionSampler(self._job.sample, self.catalog().events, self._workshop.root)
            self.samplers[region] = sampler
            self._probes[region,] = Probe(sampler, (), self._job.scope)
        return self._probes[region,]
