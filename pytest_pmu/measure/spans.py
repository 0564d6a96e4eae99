"""Counting spans with a meter, nested or not, with the cost of entering and leaving them subtracted."""

from _thread import get_ident
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal

from pytest_pmu.backends.protocol import Meter
from pytest_pmu.counters import multiprocessing_helpers
from pytest_pmu.counters.own_cost_note import without_own_cost
from pytest_pmu.counters.tasks import own_descendants
from pytest_pmu.errors import PmuError
from pytest_pmu.measure import tallies
from pytest_pmu.measure.estimates import without_uncalibrated
from pytest_pmu.measure.tracers import Collector, Suspension, collections
from pytest_pmu.model import Number, Reading, Tally
from pytest_pmu.unpatched import os, sys

Shape = Literal["block", "call", "body", "async body"]
"""How a span is entered and left, which decides what that costs."""

_CALIBRATION_WARMUP, _CALIBRATION_ROUNDS = 12, 4
_overheads: dict[object, Mapping[str, Number]] = {}
_NOTHING: Callable[[], object] = partial(tuple)


class Span:
    """One run of a region, as a context manager. `tally` is there once it has ended."""

    __slots__ = ("_counter", "_value", "ended", "on_end", "pieces", "shape", "tally")

    def __init__(self, counter: "SpanCounter", shape: Shape | None, value: object = None) -> None:
        self._counter = counter
        self._value = value
        self.shape = shape
        self.pieces: list[Tally] = []
        self.tally: Tally | None = None
        self.ended = False
        self.on_end: Callable[[], None] | None = None

    def abandon(self) -> None:
        """Stop counting for this span, whose own exit then does nothing."""
        self._counter.pause()
        self.on_end = None
        self._counter.remove(self)
        self.pieces, self.tally = [], None

    def __enter__(self) -> Any:
        counter = self._counter
        counter.pause()
        counter.add(self)
        counter.begin()
        return self._value

    def __exit__(self, _type: object, _error: object, _traceback: object) -> None:
        counter = self._counter
        counter.end()
        counter.remove(self)
        counter.begin()


def call_in(span: Span, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    __tracebackhide__ = True
    bound = partial(function, *args, **kwargs)
    with span:
        return bound()


async def await_in(
    span: Span, function: Callable[..., Awaitable[Any]], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    __tracebackhide__ = True
    with span:
        return await function(*args, **kwargs)


class SpanCounter:
    """Counts spans with one meter. A meter cannot nest, so each edge of an inner span ends one piece of the
    outer span and begins the next.

    Without `open_meter` it counts nothing, as in a warm-up. `calibrated` are the events whose cost in an
    empty span is subtracted, and counters with equal `kind` share those costs.
    """

    def __init__(
        self,
        open_meter: Callable[[], Meter] | None = None,
        calibrated: Sequence[str] = (),
        kind: object = None,
        *,
        suspend_tracers: bool = True,
        inherited_by_children: bool = False,
        ends_fork_server: bool = True,
    ) -> None:
        self._open_meter, self._calibrated, self._kind = open_meter, calibrated, kind
        self._suspend_tracers, self._inherited_by_children = suspend_tracers, inherited_by_children
        self._ends_fork_server = ends_fork_server
        self._modules = self._collections = 0
        self.collector: Collector = "off"
        self._costs: dict[Shape, Mapping[str, Number]] = {}
        self._lost: dict[Shape, Mapping[str, Reading]] = {}
        """The events that had no counter in any empty span. The next span tries again."""
        self._meter: Meter | None = None
        self._suspension: Suspension | None = None
        self._pid, self._thread = os.getpid(), get_ident()
        self.open_spans: list[Span] = []
        # Always a `partial`: the interpreter would specialise calls of other kinds, and vary their cost.
        self.begin = self.end = _NOTHING

    def pause(self) -> None:
        if self.open_spans and self._thread != get_ident():
            raise PmuError("two threads cannot measure regions at once. One region counts all threads.")
        self.end()

    def add(self, span: Span) -> None:
        self._collect()
        if self._meter and not self.open_spans and self._inherited_by_children and own_descendants():
            # A child started since the last region, as by a fixture, has inherited the meter.
            self._meter.close()
            self._meter = None
        if span.shape and self._calibrated:
            self._calibrate(span.shape)
            if self.open_spans:
                self._calibrate("block")
        self._thread = get_ident()
        if self._suspend_tracers:
            self._suspension = self._suspension or Suspension(self.collector)
        self.open_spans.append(span)
        try:
            self._prepare()
        except BaseException:
            self._forget(span)
            raise

    def remove(self, span: Span) -> None:
        if os.getpid() != self._pid:  # a forked child that leaves the region has nothing to report
            self.begin = self.end = _NOTHING
            return
        try:
            self._collect()
        finally:
            self._forget(span)
        span.ended = True
        if span.pieces:
            span.tally = without_own_cost(tallies.joined(span.pieces), self._overhead(span))
            for shape in (span.shape, "block") if span.shape and self._lost else ():
                span.tally = without_uncalibrated(span.tally, self._lost.get(shape, {}))
        elif span.shape:  # without a back end, that the region ran is still worth knowing
            span.tally = Tally(())
        if on_end := span.on_end:
            span.on_end = None  # it refers to the span, and cycles would make work for the collector
            on_end()
        if self.open_spans:
            self._prepare()

    def close(self) -> None:
        for span in self.open_spans[::-1]:
            span.abandon()
            self.begin()
        if self._meter:
            self._meter.close()
            self._meter = None

    def _prepare(self) -> None:
        if self._open_meter:
            self._meter = self._meter or self._open_meter()
            self._collections = collections()
            self._meter.prepare()
            self._modules = len(sys.modules)
            self.begin, self.end = partial(self._meter.begin), partial(self._meter.end)

    def _collect(self) -> None:
        if self._open_meter and self._ends_fork_server:
            multiprocessing_helpers.settle()
        if self._meter and self.end is not _NOTHING:
            self.begin = self.end = _NOTHING
            imports = len(sys.modules) - self._modules
            piece = self._meter.collect()
            if imports > 0:
                piece = piece._replace(imports=imports)
            if collected := collections() - self._collections:
                piece = piece._replace(collections=collected)
            for span in self.open_spans:
                span.pieces.append(piece)

    def _forget(self, span: Span) -> None:
        if span in self.open_spans:
            self.open_spans.remove(span)
        if self._suspension and not self.open_spans:
            self._suspension.end()
            self._suspension = None

    def _overhead(self, span: Span) -> Mapping[str, Number]:
        own = self._costs.get(span.shape, {}) if span.shape else {}
        if len(span.pieces) == 1:
            return own
        inner = self._costs.get("block", {})
        return {name: cost + (len(span.pieces) - 1) * inner.get(name, 0) for name, cost in own.items()}

    def _calibrate(self, shape: Shape) -> None:
        if shape in self._costs and shape not in self._lost:
            return
        self._lost.pop(shape, None)
        key = (self._kind, shape)
        if key not in _overheads:
            outer, self.open_spans = self.open_spans, []
            try:
                _overheads[key] = self._cost_of_empty(shape)
            finally:
                self.open_spans = outer
        self._costs[shape] = _overheads.pop(key) if shape in self._lost else _overheads[key]

    def _cost_of_empty(self, shape: Shape) -> dict[str, Number]:
        least: dict[str, Number] = {}
        partly: dict[str, Reading] = {}
        for _ in range(_CALIBRATION_WARMUP):  # past the interpreter's specialisation
            _run_empty(shape, Span(SpanCounter(), None))
        for _ in range(_CALIBRATION_ROUNDS):
            span = Span(self, None)
            _run_empty(shape, span)
            for reading in span.tally.readings if span.tally else ():
                if reading.value is not None and reading.name in self._calibrated and not reading.system_wide:
                    least[reading.name] = min(reading.value, least.get(reading.name, reading.value))
                elif reading.ratio < 1 and reading.name in self._calibrated:
                    partly[reading.name] = reading
        if lost := {name: reading for name, reading in partly.items() if name not in least}:
            self._lost[shape] = lost
        return least


def _run_empty(shape: Shape, span: Span) -> None:
    empty = _empty_code()
    if shape == "block":
        empty["block"](span)
    elif shape == "async body":
        with suppress(StopIteration):
            await_in(span, empty["async_body"], (), {}).send(None)
    else:
        # Calling `fn` is part of its cost; calling a test's body is pytest's.
        call_in(span, tuple if shape == "call" else empty["body"], (), {})


@cache
def _empty_code() -> dict[str, Any]:
    """Under a file name of its own, since the python back end leaves out this package's files."""
    source = "def block(span):\n with span as counts: pass\ndef body(): pass\nasync def async_body(): pass"
    names: dict[str, Any] = {}
    exec(compile(source, "<empty region>", "exec"), names)
    return names
