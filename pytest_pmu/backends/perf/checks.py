"""Work of known size for the kernel's counters."""

import ctypes
import os
import threading
import time
from functools import partial

from pytest_pmu.backends.allocator import allocator_check, number_printed_by
from pytest_pmu.backends.checks import Check, Count, added_by, repeated
from pytest_pmu.counters.known_work import (
    INSTRUCTIONS_PER_TURN,
    PER_TURN,
    has_loop,
    loop_of,
    spin,
    touch_fresh_pages,
)
from pytest_pmu.events.vendor.cpuid import read_cpuid
from pytest_pmu.model import Number

_TURNS = 500_000
_LONG_TURNS = 10_000_000  # some milliseconds, and so some ticks of the kernel's timer
_FIRST_ZEN_FAMILY = 0x17
# rr and measureme check the same event. Where a hypervisor hides it, the check passes.
_SPECULATED_LOCKS = "r0825"  # retired locked instructions, of the kind that AMD calls SpecLockMapCommit
_FRESH_AGAINST_REUSED = """
from itertools import repeat, starmap
from pytest_pmu import Counters
counters = Counters("instructions", threads=False)
def cost(kept):
    with counters as counts:
        blocks = list(starmap(object, repeat((), 20_000)))
    kept.append(blocks)
    return counts["instructions"]
kept = []
fresh = min([cost(kept) for _ in range(6)][3:])
reused = min([cost([]) for _ in range(4)][1:])
print(round(10_000 * fresh / reused))
"""


def checks() -> list[Check]:
    loop = added_by(_TURNS, loop_of) if has_loop() else None
    pages = added_by(1000, lambda count: partial(touch_fresh_pages, count))
    wait = added_by(5_000_000, lambda nanoseconds: partial(spin, nanoseconds))
    sleeps = added_by(20, partial(repeated, partial(time.sleep, 0.0005)))
    strlens = added_by(100, lambda times: repeated(partial(ctypes.CDLL(None).strlen, b"text"), times))
    return [
        *(
            Check(event, "a loop in machine code", count * _TURNS, loop, tolerance, tolerance)
            for event, (count, tolerance) in PER_TURN.items()
        ),
        *map(Check, ("cycles", "branch-misses", "cache-references", "cache-misses")),
        Check("page-faults", "fresh pages", 1000, pages, 0.01, 0.01),
        # A hypervisor can take the CPU away, and a busy machine adds switches or spares a sleep.
        Check("task-clock", "a busy wait, in ns", 5_000_000, wait, 0.2, 2.0),
        Check("context-switches", "short sleeps", 20, sleeps, 0.5, 2.0),
        Check("calls(strlen)", "calls of strlen", 100, strlens),
        Check("syscalls", "calls of getpid", 100, added_by(100, partial(repeated, os.getpid))),
        *(_checks_of_noise() if loop else ()),
    ]


def _checks_of_noise() -> list[Check]:
    """What makes `instructions` vary although it counts correctly."""
    # Nothing is subtracted for them: a thousand a second are about a millionth of a count.
    interrupts = Check(
        "instructions",
        "a long loop",
        INSTRUCTIONS_PER_TURN * _LONG_TURNS,
        added_by(_LONG_TURNS, loop_of),
        below=0.001,
        above=0.00002,
        name="interrupts",
        advice="On x86 each interrupt counts as an instruction. Keep tests to a quiet CPU with `affinity`",
    )
    allocators_cost = Check(
        "instructions",
        "the cost of fresh blocks, per 10,000 of reused ones",
        10_000,
        lambda _: number_printed_by(_FRESH_AGAINST_REUSED),
        below=0.0005,
        above=0.0005,
        name="allocator's cost",
    )
    speculation = Check(
        _SPECULATED_LOCKS,
        "locked instructions that the CPU speculated past",
        0,
        _locks_speculated,
        name="lock speculation",
        advice="AMD Zen then counts some instructions twice. If counts are noisy, turn SpecLockMap off as "
        "https://github.com/rr-debugger/rr/wiki/Zen describes, which needs root",
    )
    return [interrupts, *([speculation] if _is_zen() else ()), allocator_check(), allocators_cost]


def _locks_speculated(count: Count) -> Number:
    lock = threading.Lock()

    def take_and_release() -> None:
        with lock:
            pass

    return count(repeated(take_and_release, 100))


def _is_zen() -> bool:
    vendor, family, *_ = *read_cpuid().split("-"), ""
    return (
        vendor in ("AuthenticAMD", "HygonGenuine") and family.isdecimal() and int(family) >= _FIRST_ZEN_FAMILY
    )
