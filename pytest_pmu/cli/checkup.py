"""The checks behind `doctor`. Each gives a back end work whose count is known."""

import ctypes
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Literal

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.counters import known_work
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Number, Scope

_TURNS = 500_000
_WARM_UPS = 10  # until the interpreter has specialised the code around the work
_ROUNDS = 5


@dataclass(frozen=True, slots=True)
class Finding:
    backend: str
    event: str
    status: Literal["ok", "opens", "wrong", "unavailable"]
    """"opens" is for an event that is counted, but for which no work has a known count."""
    detail: str
    expected: Number | None = None
    counted: Number | None = None


@dataclass(frozen=True, slots=True)
class _Check:
    backend: str
    event: str
    what: str = ""
    measure: Callable[[str, str], tuple[Number, Number]] | None = None
    """Takes the back end and the event, and gives the count that is expected and the one that was made."""
    below: float = 0.0
    above: float = 0.0
    """How far the count may be off, as fractions of the expected one."""


def _count(backend: str, event: str, work: Callable[[], object]) -> Number:
    meter = backend_named(backend).open(EventCatalog().parse(event), Scope(threads=False, children=False))
    counts = []
    try:
        for _ in range(_WARM_UPS + _ROUNDS):
            meter.prepare()
            meter.begin()
            work()
            meter.end()
            (reading,) = meter.collect().readings
            if reading.value is None:
                raise NotCounted(event, reading.reason or "")
            counts.append(reading.value)
    finally:
        meter.close()
    return min(counts[_WARM_UPS:])


def _growth(work: Callable[[int], object], units: int) -> Callable[[str, str], tuple[int, Number]]:
    """What more of the work adds, in which the fixed cost of doing and measuring it plays no part."""

    def measure(backend: str, event: str) -> tuple[int, Number]:
        less, more = (_count(backend, event, partial(work, amount)) for amount in (1, 1 + units))
        return units, more - less

    return measure


def _repeated(action: Callable[[], object]) -> Callable[[int], None]:
    def repeat(times: int) -> None:
        for _ in range(times):
            action()

    return repeat


def _machine_loop(each: int, backend: str, event: str) -> tuple[int, Number]:
    less, more = (_count(backend, event, known_work.loop_of(turns)) for turns in (1, 1 + _TURNS))
    return _TURNS * each, more - less


def _as_users_code(function: Callable[..., object]) -> Callable[..., object]:
    """The python back end leaves out this package's own functions."""
    code = function.__code__.replace(co_filename="<known work>")
    return FunctionType(code, {}, argdefs=function.__defaults__)


def _spin(nanoseconds: int) -> None:
    until = time.thread_time_ns() + nanoseconds
    while time.thread_time_ns() < until:
        pass


def _call_strlen(times: int) -> None:
    strlen = ctypes.CDLL(None).strlen
    _repeated(partial(strlen, b"text"))(times)


def _bytecodes(backend: str, event: str) -> tuple[int, Number]:
    """Straight-line code runs each of its instructions once, and `dis` says how many it has."""
    import dis

    def short(a: int = 1) -> int:
        return a + a

    def long(a: int = 1) -> int:
        return a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a + a

    listed = len(list(dis.get_instructions(long))) - len(list(dis.get_instructions(short)))
    less, more = (_count(backend, event, _as_users_code(function)) for function in (short, long))
    return listed, more - less


def _under_valgrind(backend: str, event: str) -> tuple[int, int]:
    from pytest_pmu.backends.valgrind.selftest import count_known_loop

    return count_known_loop()


def _checks() -> list[_Check]:
    known_code = platform.machine() in known_work.LOOP_CODE
    loop = "a loop in machine code"
    instructions = partial(_machine_loop, known_work.INSTRUCTIONS_PER_TURN) if known_code else None
    branches = partial(_machine_loop, 1) if known_code else None
    sleeps = _growth(_repeated(partial(time.sleep, 0.0005)), 20)
    return [
        _Check("perf", "instructions", loop, instructions, 0.001, 0.001),
        _Check("perf", "branches", loop, branches, 0.002, 0.002),
        *(_Check("perf", name) for name in ("cycles", "branch-misses", "cache-references", "cache-misses")),
        _Check("perf", "page-faults", "fresh pages", _growth(known_work.touch_fresh_pages, 1000), 0.01, 0.01),
        # A hypervisor can take the CPU away, and a busy machine adds switches or spares a sleep.
        _Check("perf", "task-clock", "a busy wait, in ns", _growth(_spin, 5_000_000), 0.2, 2.0),
        _Check("perf", "context-switches", "short sleeps", sleeps, 0.5, 2.0),
        _Check("perf", "calls(strlen)", "calls of strlen", _growth(_call_strlen, 100)),
        _Check("perf", "syscalls", "calls of getpid", _growth(_repeated(os.getpid), 100)),
        _Check("valgrind", "instructions", loop, _under_valgrind, 0.001, 0.001),
        _Check("python", "bytecodes", "straight-line code", _bytecodes),
        _Check(
            "python",
            "python-calls",
            "calls of a function",
            _growth(_repeated(_as_users_code(lambda: None)), 100),
        ),
    ]


def _carry_out(check: _Check) -> Finding:
    finding = partial(Finding, check.backend, check.event)
    (group,) = EventCatalog().parse(check.event)
    try:
        if reason := backend_named(check.backend).why_not(group.events[0]):
            return finding("unavailable", reason)
        if check.measure is None:
            _count(check.backend, check.event, partial(_spin, 100_000))
            return finding("opens", "it gets a counter; no work has a known count to check it by")
        expected, counted = check.measure(check.backend, check.event)
    except PmuError as error:
        return finding("unavailable", error.reason if isinstance(error, NotCounted) else str(error))
    detail = f"{check.what}: expected {expected:,}, counted {counted:,}"
    if expected * (1 - check.below) <= counted <= expected * (1 + check.above):
        return finding("ok", detail, expected, counted)
    return finding("wrong", f"{detail}. Do not gate on it here", expected, counted)


def examine() -> list[Finding]:
    return [_carry_out(check) for check in _checks()]
