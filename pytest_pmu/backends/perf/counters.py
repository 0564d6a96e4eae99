"""The kernel's counters as a library."""

import functools
from collections.abc import Callable, Iterable
from functools import partial
from threading import get_ident

from pytest_pmu.backends.perf.group import KernelGroup
from pytest_pmu.backends.perf.meter import PerfMeter
from pytest_pmu.backends.perf.own_cost import own_costs
from pytest_pmu.backends.perf.region import Accounts, Edge, Mark, Region
from pytest_pmu.backends.perf.wishes import checked_scope, request_for
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts

_NOT_RUNNING = "these counters are not running. Call start() first, or use them in a `with` block."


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
        self._accounts: Accounts
        self._sole: KernelGroup | None = None
        """The group, when two reads of it are all that a region takes."""
        self._whole = 0
        """What such a read returns when it succeeds."""
        self._begin: Callable[[], object] = int
        self._end: Callable[[], object] = int
        self._owner = self._ready_for = 0
        """The thread that opened the counters; and the same while it may start a region, else 0."""
        self._edge: Edge | None = None
        """How the running region began."""
        self._marks: list[Mark] = []
        self._region: Region = []
        self._counts: Counts | None = None
        self._previous: Counts | None = None

    # What follows the last read in these two, and precedes the first in the next three, is counted.

    def __enter__(self) -> Counts:
        counts = self._next_region("with")
        if self._begin() != self._whole and self._sole:
            self._begin_again(self._sole)
        return counts

    def start(self) -> None:
        """Begins a region."""
        self._next_region("call")
        if self._begin() != self._whole and self._sole:
            self._begin_again(self._sole)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        end = self._end
        length = end()
        if self._edge:
            self._finish("with", length)

    def stop(self) -> Counts:
        """Ends the region, and gives its counts since `start()`."""
        end = self._end
        length = end()
        if not self._edge:
            raise PmuError(_NOT_RUNNING)
        return self._finish("call", length)

    def read(self) -> Counts:
        """The counts since the last `read()` or the region's start. Counting goes on without a gap.

        After the region has ended, this gives the whole region's.
        """
        end = self._end
        length = end()
        if not self._edge:
            if self._counts is None:
                raise PmuError(_NOT_RUNNING)
            return self._counts
        marks = self._marks
        marks.append(self._mark("read", length))
        return self._view(marks[-2:])

    def close(self) -> None:
        """Ends any running region and gives back the descriptors. A later region opens new ones."""
        if self._edge:
            self.stop()
        if self._meter:
            self._meter.close()
        self._meter = self._sole = None
        self._begin = self._end = int
        self._ready_for = 0

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know when reading the last region's figures, such as that one is an estimate."""
        return self._accounts.tally(self._region).notes if self._region else ()

    def __repr__(self) -> str:
        return f"Counters({', '.join(map(repr, self._specs))})"

    def _next_region(self, edge: Edge) -> Counts:
        if self._ready_for != get_ident():
            self._open()
        if self._sole is None:
            self._prepare()
        # Kept, or the `as` of a `with` in a loop would free the last region's counts inside this one.
        self._previous = self._counts
        self._region = []
        self._counts = counts = self._view(self._region)
        self._ready_for = 0
        self._edge = edge
        return counts

    def _view(self, region: Region) -> Counts:
        threads = partial(self._accounts.threads, region) if self._scope.per_thread else None
        return Counts(partial(self._accounts.readings, region), self._catalog, threads)

    def _open(self) -> None:
        """The thread that starts a region must be the one that opened the counters."""
        if self._edge:
            raise PmuError("these counters are already running. Stop them first, or use another Counters.")
        self.close()
        self._catalog = self._catalog or _default_catalog()
        request = request_for(self._specs, self._catalog)
        self._meter = meter = PerfMeter(request.groups, self._scope)
        self._accounts = Accounts(meter.ledger, request)
        self._sole = meter.sole_group
        self._whole = self._sole.size if self._sole else 0
        self._begin, self._end = meter.begin, meter.end
        self._owner = self._ready_for = get_ident()
        observer, self._observer = self._observer, None
        try:
            shape = (request.groups, self._scope, self._sole is None)
            self._accounts.costs = own_costs(self, meter.ledger, shape)
        except BaseException:
            self.close()
            raise
        finally:
            self._observer = observer
            self._counts, self._region = None, []

    def _prepare(self) -> None:
        if self._meter and self._meter.inherited:
            self._open()
        if self._meter:
            self._meter.prepare()

    def _begin_again(self, sole: KernelGroup) -> None:
        """The sole group's read failed, in a forked process or because a child was ending just then."""
        if self._meter and self._meter.inherited:
            edge, self._edge = self._edge, None
            counts, region, accounts = self._counts, self._region, self._accounts
            self._open()
            # The caller already holds the Counts for this region, which are to come from the new meter.
            accounts.ledger, accounts.costs = self._accounts.ledger, self._accounts.costs
            self._counts, self._region, self._edge, self._ready_for = counts, region, edge, 0
            self._prepare()
            self._begin()
        else:
            sole.before[:] = sole.read().ljust(sole.size, b"\0")

    def _mark(self, edge: Edge, length: object) -> Mark:
        """The counters at the `end` just called. The region's first mark is put away now, too."""
        sole, meter = self._sole, self._meter
        assert meter and self._edge
        if not self._marks:
            self._marks.append((self._edge, sole.at_begin() if sole else meter.opening()))
        if sole:
            if length == self._whole:
                return edge, bytes(sole.after)
            sole.after[:2] = b"\0\0"
        return edge, meter.closing()

    def _finish(self, edge: Edge, length: object) -> Counts:
        last = self._mark(edge, length)
        self._region += (*self._marks, last)
        self._marks.clear()
        if self._meter and not self._sole:
            self._meter.rest()
        self._edge = None
        self._ready_for = self._owner
        counts = self._counts
        assert counts is not None
        if self._observer:
            self._observer(counts)
        return counts
