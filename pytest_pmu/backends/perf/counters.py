"""The kernel's counters as a library."""

import functools
import os
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from threading import get_ident

from pytest_pmu.backends.perf.group import KernelGroup
from pytest_pmu.backends.perf.meter import PerfMeter
from pytest_pmu.backends.perf.own_cost import own_costs
from pytest_pmu.backends.perf.recorder import Recorder
from pytest_pmu.backends.perf.region import Accounts, Edge, Mark, Region
from pytest_pmu.backends.perf.wishes import checked_scope, request_for
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Capture, Reading

_NOT_RUNNING = "these counters are not running. Call start() first, or use them in a `with` block."
_SPENT: Mark = ("read", bytearray())


@functools.cache
def _default_catalog() -> MetricCatalog:
    return MetricCatalog(EventCatalog())


class Counters:
    """Counts events with perf_event, in a `with` block or between `start()` and `stop()`.

        with Counters("instructions", "{page-faults,task-clock}") as counts:
            work()
        print(counts["instructions"])

    Each spec is a list of events in perf's syntax, or a metric's name. The calling process is counted, with
    its threads and the children that it starts; `children=False` leaves those out, and `threads=False` all
    but the calling thread. `pid` counts another process instead, and `cpus` everything on those CPUs.
    `per_thread` fills `Counts.threads`, and `sample` takes a capture as well.

    The counters are opened on first use and can be used again, one region at a time. What the measurement
    itself costs is subtracted. An event that cannot be counted here raises `NotCounted` when it is looked up.
    """

    def __init__(
        self,
        *specs: str,
        pid: int | None = None,
        cpus: Iterable[int] | None = None,
        threads: bool = True,
        children: bool = True,
        per_thread: bool = False,
        sample: bool | str = False,
    ) -> None:
        self._specs = specs or ("instructions",)
        self._scope = checked_scope(pid, cpus, threads, children, per_thread)
        self._sample = sample
        self._catalog: MetricCatalog | None = None
        self._observer: Callable[[Counts], None] | None = None
        self._meter: PerfMeter | None = None
        self._recorder: Recorder | None = None
        self._accounts: Accounts
        self._load: Callable[[Region], tuple[Reading, ...]]
        self._begin: Callable[[], object] = int
        self._end: Callable[[], object] = int
        self._sole: KernelGroup | None = None
        """The group, when two reads of it are all that a region takes."""
        self._whole = -2
        """What such a read returns when it succeeds. No read returns -2."""
        self._owner = 0
        """The thread that opened the counters."""
        self._ready_for = 0
        """The same, while it may start a region without any preparation."""
        self._edge: Edge | None = None
        """How the running region began."""
        self._marks: list[Mark] = []
        """Those that `read` has made in the running region."""
        self._region: Region = []
        self._counts: Counts | None = None
        self._previous: Counts | None = None

    # What follows the read in the next two methods, and precedes it in the three after them, is counted.
    # Going through `call` keeps that cost steady: the interpreter would try now and then, in vain, to
    # specialise a direct call.

    def __enter__(self) -> Counts:
        counts = self._next_region("with")
        if call(self._begin) != self._whole and self._sole:
            self._begin_again(self._sole)
        return counts

    def start(self) -> None:
        """Begins a region."""
        self._next_region("call")
        if call(self._begin) != self._whole and self._sole:
            self._begin_again(self._sole)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        length = call(self._end)
        if self._edge:
            self._finish("with", length)

    def stop(self) -> Counts:
        """Ends the region, and gives its counts since `start()`."""
        length = call(self._end)
        if not self._edge:
            raise PmuError(_NOT_RUNNING)
        return self._finish("call", length)

    def read(self) -> Counts:
        """The counts since the last `read()` or the region's start. Counting goes on without a gap.

        After the region has ended, this gives the whole region's.
        """
        length = call(self._end)
        if not self._edge:
            if self._counts is None:
                raise PmuError(_NOT_RUNNING)
            return self._counts
        self._mark(self._edge, "read", length)
        interval = self._marks[-2:]
        # Only the edges of older marks matter, for their cost.
        if len(self._marks) > 3:
            self._marks[-3] = _SPENT
        return self._view(interval)

    def close(self) -> None:
        """Ends any running region and gives back the descriptors. A later region opens new ones."""
        try:
            if self._edge:
                self.stop()
        finally:
            if self._meter:
                self._meter.close()
            self._meter = self._sole = None
            self._begin = self._end = int
            self._owner = self._ready_for = 0

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know when reading the last region's figures, such as that one is an estimate."""
        if not self._region:
            return ()
        return (*self._accounts.tally(self._region).notes, *(self._recorder.notes if self._recorder else ()))

    @property
    def capture(self) -> Capture | None:
        """The last region's samples, if `sample` asked for them."""
        return self._recorder.capture if self._recorder else None

    def save_capture(self, path: str | os.PathLike[str]) -> None:
        """Writes the last region's samples as a perf.data file."""
        if not self._recorder or not self.capture:
            raise PmuError("there is no capture to save. Pass sample=True, and let a region end first.")
        self._recorder.save(path)

    def __repr__(self) -> str:
        return f"Counters({', '.join(map(repr, self._specs))})"

    def _next_region(self, edge: Edge) -> Counts:
        # Kept, or the `as` of a `with` in a loop would free the last region's counts inside this one.
        self._previous = self._counts
        region: Region = []
        if self._ready_for == get_ident():
            counts = Counts(partial(self._load, region), self._catalog)
        else:
            self._prepare()
            counts = self._view(region)
        self._region = region
        self._counts = counts
        self._ready_for = 0
        self._edge = edge
        return counts

    def _view(self, region: Region) -> Counts:
        threads = partial(self._accounts.threads, region) if self._scope.per_thread else None
        return Counts(partial(self._load, region), self._catalog, threads)

    def _prepare(self) -> None:
        if self._edge:
            raise PmuError("these counters are already running. Stop them first, or use another Counters.")
        meter = self._meter
        # Only the thread that opened the counters has them read at the region's very edges.
        if not meter or meter.inherited or self._owner != get_ident() or self._sample:
            meter = self._open()
        if self._recorder:
            self._recorder.start()
        meter.prepare()

    def _open(self) -> PerfMeter:
        self.close()
        self._recorder = None
        self._catalog = self._catalog or _default_catalog()
        request = request_for(self._specs, self._catalog)
        # Before the counters, which would otherwise count its helper process.
        recorder = Recorder(self._sample, self._scope, self._catalog.events) if self._sample else None
        usual = self._observer, self._sample
        self._observer, self._sample = None, False
        try:
            self._meter = meter = PerfMeter(request.groups, self._scope)
            self._accounts = Accounts(meter.ledger, request)
            self._load = self._accounts.readings
            self._sole = None if recorder or self._scope.per_thread else meter.sole_group
            self._whole = self._sole.size if self._sole else -2
            self._begin, self._end = meter.begin, meter.end
            self._owner = get_ident()
            shape = (request.groups, self._scope, self._sole is None)
            self._accounts.costs = own_costs(self, meter.ledger, shape)
        except BaseException:
            self.close()
            if recorder:
                recorder.abandon()
            raise
        finally:
            self._observer, self._sample = usual
            self._counts, self._region = None, []
        self._recorder = recorder
        return meter

    def _begin_again(self, sole: KernelGroup) -> None:
        """The sole group's read failed, in a forked process or because a child was ending just then."""
        if self._meter and self._meter.inherited:
            edge, self._edge = self._edge, None
            counts, region, accounts = self._counts, self._region, self._accounts
            self._prepare()
            # The Counts for this region exist already, and are to come from the new meter.
            accounts.ledger, accounts.costs = self._accounts.ledger, self._accounts.costs
            self._counts, self._region, self._edge, self._ready_for = counts, region, edge, 0
            self._begin()
        else:
            sole.before[:] = sole.read().ljust(sole.size, b"\0")

    def _mark(self, first: Edge, edge: Edge, length: object) -> None:
        """Puts away the counters at the `end` just called, and at the region's start if that is still due."""
        sole, meter, marks = self._sole, self._meter, self._marks
        assert meter
        if not marks:
            marks.append((first, sole.before[:] if sole else meter.opening()))
        if sole and length != self._whole:
            sole.clear()
        marks.append((edge, meter.closing()))

    def _finish(self, edge: Edge, length: object) -> Counts:
        sole, counts, first = self._sole, self._counts, self._edge
        assert counts is not None and first
        self._edge = None
        if sole and length == self._whole and not self._marks:
            self._region += (first, sole.before[:]), (edge, sole.after[:])
            self._ready_for = self._owner
        else:
            self._finish_slowly(first, edge, length)
        if self._observer:
            self._observer(counts)
        return counts

    def _finish_slowly(self, first: Edge, last: Edge, length: object) -> None:
        assert self._meter
        try:
            self._mark(first, last, length)
            self._region += self._marks
        finally:
            self._marks.clear()
            self._meter.rest()
            if self._recorder:
                self._recorder.finish()
