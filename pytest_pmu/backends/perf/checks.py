"""Work of known size for the kernel's counters."""

import ctypes
import os
import platform
import time
from functools import partial

from pytest_pmu.backends.checks import Check, added_by, repeated
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, LOOP_CODE, loop_of, spin, touch_fresh_pages

_TURNS = 500_000


def checks() -> list[Check]:
    loop = added_by(_TURNS, loop_of) if platform.machine() in LOOP_CODE else None
    pages = added_by(1000, lambda count: partial(touch_fresh_pages, count))
    wait = added_by(5_000_000, lambda nanoseconds: partial(spin, nanoseconds))
    sleeps = added_by(20, partial(repeated, partial(time.sleep, 0.0005)))
    strlens = added_by(100, lambda times: repeated(partial(ctypes.CDLL(None).strlen, b"text"), times))
    return [
        Check("instructions", "a loop in machine code", INSTRUCTIONS_PER_TURN * _TURNS, loop, 0.001, 0.001),
        Check("branches", "a loop in machine code", _TURNS, loop, 0.002, 0.002),
        *map(Check, ("cycles", "branch-misses", "cache-references", "cache-misses")),
        Check("page-faults", "fresh pages", 1000, pages, 0.01, 0.01),
        # A hypervisor can take the CPU away, and a busy machine adds switches or spares a sleep.
        Check("task-clock", "a busy wait, in ns", 5_000_000, wait, 0.2, 2.0),
        Check("context-switches", "short sleeps", 20, sleeps, 0.5, 2.0),
        Check("calls(strlen)", "calls of strlen", 100, strlens),
        Check("syscalls", "calls of getpid", 100, added_by(100, partial(repeated, os.getpid))),
    ]
