"""Counting regions with a meter: their edges, their nesting, and the cost of both taken out."""

import os
from _thread import get_ident
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from operator import call
from typing import Any, Literal

from pytest_pmu.backends.protocol import Backend, Meter
from pytest_pmu.counters.tasks import own_descendants
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Number, Scope, Tally
from pytest_pmu.plugin.runner import tallies
from pytest_pmu.plugin.runner.quiet import Quiet

Shape = Literal["block", "call", "body", "async body"]
"""How a region is entered, which decides what its edges cost."""

_CALIBRATED_SOURCES = frozenset({"hardware", "allocator", "interpreter", "calls", "tracepoint", "breakpoint"})
_CALIBRATION_WARMUP, _CALIBRATION_ROUNDS = 12, 4
_overheads: dict[object, Mapping[str, Number]] = {}
_NOTHING: Callable[[], object] = partial(tuple)


class Stretch:
    """One run of a region, as a context manager. `tally` is there once it has ended."""

    __slots__ = ("_probe", "_value", "ended", "on_end", "pieces", "shape", "tally")

    def __init__(self, probe: "Probe", shape: Shape | None, value: object = None) -> None:
        self._probe = probe
        self._value = value
        self.shape = shape
        self.pieces: list[Tally] = []
        self.tally: Tally | None = None
        self.ended = False
        self.on_end: Callable[[], None] | None = None

    def abandon(self) -> None:
        """Stop counting for this stretch, whose own exit then does nothing."""
        self._probe.pause()
        self.on_end = None
        self._probe.remove(self)
        self.pieces, self.tally = [], None

    def __enter__(self) -> Any:
        probe = self._probe
        probe.pause()
        probe.add(self)
        probe.begin()
        return self._value

    def __exit__(self, _type: object, _error: object, _traceback: object) -> None:
        probe = self._probe
        probe.end()
        probe.remove(self)
        probe.begin()


def call_in(
    stretch: Stretch, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    __tracebackhide__ = True
    # Through C: from 3.13 a direct call stays in this run of the evaluator, and if that began before
    # callgrind's instrumentation did, its cost is given to another function.
    bound = partial(function, *args, **kwargs)
    with stretch:
        return call(bound)


async def await_in(
    stretch: Stretch, function: Callable[..., Awaitable[Any]], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    __tracebackhide__ = True
    with stretch:
        return await function(*args, **kwargs)


class Probe:
    """Meters never nest, so each edge of an inner region ends one piece of the outer and begins the next.

    Without a back end it counts nothing, as in a warm-up. `hush` keeps the collector and tracers away.
    """

    def __init__(
        self,
        backend: Backend | None = None,
        groups: Pass = (),
        scope: Scope | None = None,
        *,
        hush: bool = True,
    ) -> None:
        self._hush = hush
        self._inherited_by_children = bool(groups) and backend is not None and backend.name == "perf"
        self._backend, self._groups, self._scope = backend, groups, scope or Scope()
        self._calibrated = [
            e.name for group in groups for e in group.events if e.source in _CALIBRATED_SOURCES
        ]
        self._costs: dict[Shape, Mapping[str, Number]] = {}
        self._meter: Meter | None = None
        self._quiet: Quiet | None = None
        self._pid, self._thread = os.getpid(), get_ident()
        self.open_stretches: list[Stretch] = []
        # Always a `partial`: the interpreter would specialise calls of other kinds, and vary their cost.
        self.begin = self.end = _NOTHING

    def pause(self) -> None:
        if self.open_stretches and self._thread != get_ident():
            raise PmuError("two threads cannot measure regions at once. One region counts all threads.")
        self.end()

    def add(self, stretch: Stretch) -> None:
        self._collect()
        if self._meter and not self.open_stretches and self._inherited_by_children and own_descendants():
            # A child started since the last region, as by a fixture, has inherited the meter.
            self._meter.close()
            self._meter = None
        if stretch.shape and self._calibrated:
            self._calibrate(stretch.shape)
            if self.open_stretches:
                self._calibrate("block")
        self._thread = get_ident()
        if self._hush:
            self._quiet = self._quiet or Quiet()
        self.open_stretches.append(stretch)
        try:
            self._prepare()
        except BaseException:
            self._forget(stretch)
            raise

    def remove(self, stretch: Stretch) -> None:
        if os.getpid() != self._pid:  # a forked child that leaves the region has nothing to report
            self.begin = self.end = _NOTHING
            return
        try:
            self._collect()
        finally:
            self._forget(stretch)
        stretch.ended = True
        if stretch.pieces:
            stretch.tally = tallies.less(tallies.joined(stretch.pieces), self._overhead(stretch))
        elif stretch.shape:  # without a back end, that the region ran is still worth knowing
            stretch.tally = Tally(())
        if on_end := stretch.on_end:
            stretch.on_end = None  # it refers to the stretch, and cycles would make work for the collector
            on_end()
        if self.open_stretches:
            self._prepare()

    def close(self) -> None:
        for stretch in self.open_stretches[::-1]:
            stretch.abandon()
            self.begin()
        if self._meter:
            self._meter.close()
            self._meter = None

    def _prepare(self) -> None:
        if self._backend:
            self._meter = self._meter or self._backend.open(self._groups, self._scope)
            self._meter.prepare()
            self.begin, self.end = partial(self._meter.begin), partial(self._meter.end)

    def _collect(self) -> None:
        if self._meter and self.end is not _NOTHING:
            self.begin = self.end = _NOTHING
            piece = self._meter.collect()
            for stretch in self.open_stretches:
                stretch.pieces.append(piece)

    def _forget(self, stretch: Stretch) -> None:
        if stretch in self.open_stretches:
            self.open_stretches.remove(stretch)
        if self._quiet and not self.open_stretches:
            self._quiet.end()
            self._quiet = None

    def _overhead(self, stretch: Stretch) -> Mapping[str, Number]:
        own = self._costs.get(stretch.shape, {}) if stretch.shape else {}
        if len(stretch.pieces) == 1:
            return own
        inner = self._costs.get("block", {})
        return {name: cost + (len(stretch.pieces) - 1) * inner.get(name, 0) for name, cost in own.items()}

    def _calibrate(self, shape: Shape) -> None:
        if shape in self._costs:
            return
        assert self._backend
        key = (self._backend.name, *(group.spec for group in self._groups), self._scope, shape)
        if key not in _overheads:
            outer, self.open_stretches = self.open_stretches, []
            try:
                _overheads[key] = self._cost_of_empty(shape)
            finally:
                self.open_stretches = outer
        self._costs[shape] = _overheads[key]

    def _cost_of_empty(self, shape: Shape) -> dict[str, Number]:
        least: dict[str, Number] = {}
        for _ in range(_CALIBRATION_WARMUP):  # past the interpreter's specialisation
            _run_empty(shape, Stretch(Probe(), None))
        for _ in range(_CALIBRATION_ROUNDS):
            stretch = Stretch(self, None)
            _run_empty(shape, stretch)
            for reading in stretch.tally.readings if stretch.tally else ():
                if reading.value is not None and reading.name in self._calibrated and not reading.system_wide:
                    least[reading.name] = min(reading.value, least.get(reading.name, reading.value))
        return least


def _run_empty(shape: Shape, stretch: Stretch) -> None:
    empty = _empty_code()
    if shape == "block":
        empty["block"](stretch)
    elif shape == "async body":
        with suppress(StopIteration):
            await_in(stretch, empty["async_body"], (), {}).send(None)
    else:
        # Calling `fn` is part of its cost; calling a test's body is pytest's.
        call_in(stretch, tuple if shape == "call" else empty["body"], (), {})


@cache
def _empty_code() -> dict[str, Any]:
    """Under a file name of its own, since the python back end leaves out this package's files."""
    source = (
        "def block(stretch):\n with stretch as counts: pass\ndef body(): pass\nasync def async_body(): pass"
    )
    names: dict[str, Any] = {}
    exec(compile(source, "<empty region>", "exec"), names)
    return names
