"""The kernel's counters as a library."""

import functools
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from pathlib import Path
from threading import active_count, current_thread, get_ident, get_native_id
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from pytest_pmu.abi import syscall
from pytest_pmu.counters import tasks
from pytest_pmu.counters.arguments import checked_scope, request_for
from pytest_pmu.counters.group import KernelGroup
from pytest_pmu.counters.marks import Edge, Mark, MarkDecoder, Marks
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.counters.own_cost import own_costs
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Capture, Note, Profile, Reading
from pytest_pmu.unpatched import os

if TYPE_CHECKING:
    from pytest_pmu.counters.sampling.sampler import Sampler

_NOT_RUNNING = "these counters are not running. Call start() first, or use them in a `with` block."
_SAMPLING_COUNTED = Note(
    "sampling-counted",
    "the counts include the work of sampling. Take them in a region without `sample` to compare them",
)
_DISCARDED: Mark = ("read", b"")

_recent: deque[Counts] = deque(maxlen=32)
"""The latest counts. Without this, `with … as counts` would free the previous ones inside the new span."""

_on_fast_path: "WeakSet[Counters]" = WeakSet()
"""Counters that start a span without checking for a fork."""


def _reopen_on_next_use() -> None:
    for counters in _on_fast_path:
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
        self._sampler: Sampler | None = None
        self._samples: tuple[Capture, Profile] | None = None
        self._decoder: MarkDecoder
        self._load: Callable[[Marks], tuple[Reading, ...]]
        self._begin: Callable[[], Any] = int
        self._end: Callable[[], Any] = int
        self._only_group: KernelGroup | None = None
        """The only group, if a span needs nothing but two plain reads of it."""
        self._first = b""
        """The first of those reads."""
        self._owner = 0
        """The thread that opened the counters."""
        self._ready_for = 0
        """The thread that may start a span without any preparation, or 0."""
        self._edge: Edge | None = None
        """How the running span began; None if there is none."""
        self._marks: Marks = []
        """The running span's marks, once `read` has been called."""
        self._span: Marks = []
        """The latest span's marks, filled in when it ends."""
        self._counts: Counts | None = None
        self._interval: Counts | None = None

    # What follows the read in the next two methods, and precedes it in the three after them, is counted.
    # Going through `call` keeps that cost steady: the interpreter would try now and then, in vain, to
    # specialise a direct call.

    def __enter__(self) -> Counts:
        counts = self._next_span("with")
        try:
            self._first = call(self._begin)
        except OSError:
            self._first = self._read_again()
        return counts

    def start(self) -> None:
        """Begins a region."""
        self._next_span("call")
        self.stop  # noqa: B018  # another name may have taken its place in the interpreter's cache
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
        # Of older marks only their number matters, for the cost of making them.
        if len(self._marks) > 3:
            self._marks[-3] = _DISCARDED
        self._interval = self._counts_of(interval)
        return self._interval

    def close(self) -> None:
        """Ends any running region and gives back the descriptors. A later region opens new ones."""
        try:
            if self._edge:
                self.stop()
        finally:
            if self._meter:
                self._meter.close()
            self._meter = self._only_group = None
            self._begin = self._end = int
            self._owner = self._ready_for = 0

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know when reading the last region's figures, such as that one is an estimate."""
        return tuple(note.text for note in self._notes)

    @property
    def _notes(self) -> tuple[Note, ...]:
        if not self._span:
            return ()
        notes = self._decoder.tally(self._span).notes
        return (*notes, _SAMPLING_COUNTED, *self._sampler.notes) if self._sampler else notes

    @property
    def capture(self) -> Capture | None:
        """The last region's samples, if `sample` asked for them."""
        return self._samples[0] if self._samples else None

    def save_capture(self, path: str | os.PathLike[str]) -> None:
        """Writes the last region's samples as a perf.data file."""
        from pytest_pmu.files import replacing
        from pytest_pmu.profiles.payload import perf_data_in

        if not self.capture:
            raise PmuError("there is no capture to save. Pass sample=True, and let a region end first.")
        data = perf_data_in(self.capture.load(), "the capture")
        with replacing(Path(path)) as file:
            file.write(data)

    def __repr__(self) -> str:
        return f"Counters({', '.join(map(repr, self._specs))})"

    def _next_span(self, edge: Edge) -> Counts:
        span: Marks = []
        if self._ready_for == get_ident():
            counts = Counts(MethodType(self._load, span), self._catalog)  # quicker to make than a partial
        else:
            self._prepare()
            counts = self._counts_of(span)
        _recent.append(counts)
        self._span = span
        self._counts = counts
        self._ready_for = 0
        self._edge = edge
        return counts

    def _counts_of(self, span: Marks) -> Counts:
        threads = partial(self._decoder.threads, span) if self._scope.per_thread else None
        return Counts(partial(self._load, span), self._catalog, threads)

    def _prepare(self) -> None:
        if self._edge:
            raise PmuError("these counters are already running. Stop them first, or use another Counters.")
        meter = self._meter
        # Only the thread that opened the counters has them read right at the span's ends.
        if not meter or meter.inherited or self._owner != get_ident() or self._sample:
            meter = self._open()
        if self._sampler:
            self._sampler.start()
        meter.prepare()

    def _open(self) -> PerfMeter:
        self.close()
        self._sampler = self._samples = None
        self._catalog = self._catalog or _default_catalog()
        request = request_for(self._specs, self._catalog)
        sampler = None
        if self._sample:  # before the counters, which would otherwise count its helper process
            from pytest_pmu.counters.sampling.sampler import Sampler

            sampler = Sampler(self._sample, self._scope, self._catalog.events, Path(os.getcwd()))
        # Measuring the own cost runs spans, which must not be reported, sampled or remembered.
        usual, recent = (self._observer, self._sample), list(_recent)
        self._observer, self._sample = None, False
        try:
            self._meter = meter = PerfMeter(request.groups, self._scope)
            self._decoder = MarkDecoder(meter.decoder, request, get_native_id(), self._only_thread(meter))
            self._load = self._decoder.readings
            self._begin, self._end = meter.begin, meter.end
            # A plain read is the quickest, but it lets go of the GIL, which another thread would then keep.
            if meter.only_group and not (sampler or self._scope.per_thread or active_count() > 1):
                self._only_group = group = meter.only_group
                self._begin = self._end = partial(syscall.read, group.fds[0], group.size)
                _on_fast_path.add(self)
            self._owner = get_ident()
            shape = (request.groups, self._scope, self._only_group is None)
            self._decoder.costs = own_costs(self._empty_spans, meter.decoder, shape)
        except BaseException:
            self.close()
            if sampler:
                sampler.close()
            raise
        finally:
            self._observer, self._sample = usual
            self._counts, self._span = None, []
            _recent.extend(recent)
        self._sampler = sampler
        return meter

    def _only_thread(self, meter: PerfMeter) -> tuple[int, str] | None:
        """The id and name of the counted thread, if rows are wanted and there is only one."""
        scope = self._scope
        if not scope.per_thread or scope.threads or not meter.decoder.layout.templates:
            return None
        if scope.pid is None:
            return get_native_id(), current_thread().name
        return scope.pid, tasks.thread_name(scope.pid)

    def _empty_spans(self) -> list[Marks]:
        # A fresh copy of the code is one that the interpreter has not specialised, as a test's is not.
        spans: list[Marks] = FunctionType(_measure_nothing.__code__.replace(), {})(self)
        return spans

    def _read_again(self) -> bytes:
        """Repeats a plain read that failed, as one does while a child is ending."""
        return self._only_group.read() if self._only_group else b""

    def _mark(self, first: Edge, edge: Edge, read: bytes) -> None:
        """Adds a mark for the `end` just called, after one for the span's start if there is none yet."""
        meter = self._meter
        assert meter
        if not self._marks:
            self._marks.append((first, self._first if self._only_group else meter.opening()))
        self._marks.append((edge, read if self._only_group and not meter.inherited else meter.closing()))

    def _finish(self, last: Edge, read: bytes) -> Counts | None:
        first = self._edge
        if first is None:
            return None
        self._edge = None
        if self._only_group is not None and read and not self._marks:
            self._span += (first, self._first), (last, read)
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
            self._span += self._marks
        finally:
            self._marks.clear()
            if self._interval is not None:
                _recent.append(self._interval)
                self._interval = None
            self._meter.pause()
            if self._sampler and not self._meter.inherited:
                self._samples = self._sampler.finish()


def _measure_nothing(counters: Counters) -> list[Marks]:
    """Runs an empty span for each pair of ways to begin and end one."""
    spans = []
    with counters as counts:  # noqa: F841  Users store it, and so must this.
        pass
    spans.append(counters._span)
    with counters:
        counters.read()
    spans.append(counters._span)
    with counters:
        counters.stop()
        spans.append(counters._span)
        counters.start()
    spans.append(counters._span)
    counters.start()
    counters.stop()
    spans.append(counters._span)
    counters.start()
    counters.read()
    counters.read()
    counters.stop()
    spans.append(counters._span)
    return spans
