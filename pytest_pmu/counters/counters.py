"""The kernel's counters as a library."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from threading import active_count, get_ident
from types import MethodType
from typing import Any
from weakref import WeakSet

from pytest_pmu.abi import syscall
from pytest_pmu.counters.group import KernelGroup
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.counters.own_cost import own_costs
from pytest_pmu.counters.recorder import Recorder
from pytest_pmu.counters.region import Accounts, Edge, Mark, Region
from pytest_pmu.counters.wishes import checked_scope, request_for
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Capture, Note, Reading

_NOT_RUNNING = "these counters are not running. Call start() first, or use them in a `with` block."
_SPENT: Mark = ("read", b"")

_recent: deque[Counts] = deque(maxlen=32)
"""Kept alive, or `with … as counts` would free what that name last held inside the new region."""

_unguarded: "WeakSet[Counters]" = WeakSet()
"""Those that start a region without asking which process they are in."""


def _reopen_on_next_use() -> None:
    for counters in _unguarded:
        counters._ready_for = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reopen_on_next_use)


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
        self._begin: Callable[[], Any] = int
        self._end: Callable[[], Any] = int
        self._sole: KernelGroup | None = None
        """The group, when two plain reads of it are all that a region takes."""
        self._first = b""
        """The first of those reads."""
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
        self._interval: Counts | None = None

    # What follows the read in the next two methods, and precedes it in the three after them, is counted.
    # Going through `call` keeps that cost steady: the interpreter would try now and then, in vain, to
    # specialise a direct call.

    def __enter__(self) -> Counts:
        counts = self._next_region("with")
        try:
            self._first = call(self._begin)
        except OSError:
            self._first = self._read_again()
        return counts

    def start(self) -> None:
        """Begins a region."""
        self._next_region("call")
        try:
            self._first = call(self._begin)
        except OSError:
            self._first = self._read_again()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            read = call(self._end)
        except OSError:
            read = self._read_again()
        self._finish("with", read)

    def stop(self) -> Counts:
        """Ends the region, and gives its counts since `start()`."""
        try:
            read = call(self._end)
        except OSError:
            read = self._read_again()
        counts = self._finish("call", read)
        if counts is None:
            raise PmuError(_NOT_RUNNING)
        return counts

    def read(self) -> Counts:
        """The counts since the last `read()` or the region's start. Counting goes on without a gap.

        After the region has ended, this gives the whole region's.
        """
        try:
            read = call(self._end)
        except OSError:
            read = self._read_again()
        if not self._edge:
            if self._counts is None:
                raise PmuError(_NOT_RUNNING)
            return self._counts
        self._mark(self._edge, "read", read)
        interval = self._marks[-2:]
        # Only the edges of older marks matter, for their cost.
        if len(self._marks) > 3:
            self._marks[-3] = _SPENT
        self._interval = self._view(interval)
        return self._interval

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
        return tuple(note.text for note in self._notes)

    @property
    def _notes(self) -> tuple[Note, ...]:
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
        region: Region = []
        if self._ready_for == get_ident():
            counts = Counts(MethodType(self._load, region), self._catalog)  # quicker to make than a partial
        else:
            self._prepare()
            counts = self._view(region)
        _recent.append(counts)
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
        usual, recent = (self._observer, self._sample), list(_recent)
        self._observer, self._sample = None, False
        try:
            self._meter = meter = PerfMeter(request.groups, self._scope)
            self._accounts = Accounts(meter.ledger, request)
            self._load = self._accounts.readings
            self._begin, self._end = meter.begin, meter.end
            # A plain read is the quickest, but it lets go of the GIL, which another thread would then keep.
            if meter.sole_group and not (recorder or self._scope.per_thread or active_count() > 1):
                self._sole = sole = meter.sole_group
                self._begin = self._end = partial(syscall.read, sole.fds[0], sole.size)
                _unguarded.add(self)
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
            _recent.extend(recent)
        self._recorder = recorder
        return meter

    def _read_again(self) -> bytes:
        """A plain read fails while a child is ending."""
        return self._sole.read() if self._sole else b""

    def _mark(self, first: Edge, edge: Edge, read: bytes) -> None:
        """Puts away the counters at the `end` just called, and at the region's start if that is still due."""
        meter = self._meter
        assert meter
        if not self._marks:
            self._marks.append((first, self._first if self._sole else meter.opening()))
        self._marks.append((edge, read if self._sole and not meter.inherited else meter.closing()))

    def _finish(self, last: Edge, read: bytes) -> Counts | None:
        first = self._edge
        if first is None:
            return None
        self._edge = None
        if self._sole is not None and read and not self._marks:
            self._region += (first, self._first), (last, read)
            self._ready_for = self._owner
        else:
            self._finish_slowly(first, last, read)
        if self._observer is not None and self._counts is not None:
            self._observer(self._counts)
        return self._counts

    def _finish_slowly(self, first: Edge, last: Edge, read: bytes) -> None:
        assert self._meter
        try:
            self._mark(first, last, read)
            self._region += self._marks
        finally:
            self._marks.clear()
            if self._interval is not None:
                _recent.append(self._interval)
                self._interval = None
            self._meter.rest()
            if self._recorder:
                self._recorder.finish()
