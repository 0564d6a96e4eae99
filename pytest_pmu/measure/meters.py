"""What one job counts or samples with, opened on use and closed together."""

from collections.abc import Mapping
from contextlib import ExitStack
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Pass
from pytest_pmu.measure.estimates import WithoutEstimates, without_estimates
from pytest_pmu.measure.job import Job, Region
from pytest_pmu.measure.spans import Shape, Span, SpanCounter
from pytest_pmu.measure.tracers import Collector
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Tally
from pytest_pmu.unpatched import subprocess

if TYPE_CHECKING:
    from pytest_pmu.backends.perf.sampling import SamplingMeter

_open_spans = attrgetter("open_spans")


class Meters:
    def __init__(self, job: Job, context: ProcessContext, catalog: MetricCatalog) -> None:
        self._job, self._context, self._catalog = job, context, catalog
        self._backend = backend_named(job.backend) if job.backend and job.groups else None
        self._counters: dict[bool | Literal["collecting"] | tuple[Region], SpanCounter] = {}
        """By whether they count; those that sample, by their region."""
        self.samplers: dict[Region, SamplingMeter] = {}
        self._pinning: ExitStack | None = None
        self._closed = False
        self.collector: Collector = "off"
        """In the run that is under way."""

    @property
    def inside_span(self) -> bool:
        return any(map(_open_spans, self._counters.values()))

    def span(self, region: Region, shape: Shape, *, count: bool, value: object = None) -> Span:
        """`value` is what its `with` statement gives."""
        self.pin()
        groups = self._job.groups
        if self.collector != "off" and self._backend:
            groups = self._backend.in_collector_run(groups)
        key: bool | Literal["collecting"] | tuple[Region] = count
        if count and (self._job.sample or groups is not self._job.groups):
            key = (region,) if self._job.sample else "collecting"
        if key not in self._counters:
            self._counters[key] = self._new_counter(region, count, groups)
        self._counters[key].collector = self.collector if count else "off"
        return Span(self._counters[key], shape if count else None, value)

    def run_command(
        self, region: Region, argv: Any, options: Mapping[str, Any], *, count: bool
    ) -> tuple[subprocess.CompletedProcess[Any], Tally | None]:
        self.pin()
        job = self._job
        if count and job.sample:
            span = self.span(region, "call", count=True)
            with span:
                completed = subprocess.run(argv, **options)
            return completed, span.tally
        if count and self._backend and job.profiling != "instead of counts":
            completed, tally = self._backend.run_command(job.groups, job.scope, self._context, argv, options)
            return completed, without_estimates(tally)
        return subprocess.run(argv, **options), Tally(()) if count else None

    def check_open(self) -> None:
        if self._closed and not self._job.idle_because:
            raise PmuError("the test has been judged, so this region would not be. Measure before teardown.")

    def pin(self) -> None:
        """Before each region: move to the job's CPUs, until `close`."""
        self.check_open()
        if self._job.affinity and not self._pinning:
            from pytest_pmu.counters.affinity import pinned_to

            self._pinning = ExitStack()
            self._pinning.enter_context(pinned_to(self._job.affinity))

    def close(self) -> None:
        self._closed = True
        try:
            while self._counters:
                self._counters.popitem()[1].close()
        finally:
            if self._pinning:
                self._pinning.close()

    def _new_counter(self, region: Region, count: bool, groups: Pass) -> SpanCounter:
        job, backend = self._job, self._backend
        if count and job.sample:
            from pytest_pmu.backends.perf.sampling import SamplingMeter

            sampler = SamplingMeter(job.sample, job.scope, self._catalog.events, self._context.root)
            self.samplers[region] = sampler
            return SpanCounter(lambda: sampler)
        steadied = bool(job.backend and not backend_named(job.backend).leaves_process_alone)
        if not (count and backend):
            return SpanCounter(suspend_tracers=steadied)
        return SpanCounter(
            lambda: WithoutEstimates(backend.open(groups, job.scope, self._context, job.profiling)),
            [event.name for group in groups for event in group.events if backend.calibrates(event)],
            (backend.name, *(group.spec for group in groups), job.scope),
            suspend_tracers=steadied,
            ends_fork_server=steadied,
            inherited_by_children=backend.children_inherit_meters,
        )
