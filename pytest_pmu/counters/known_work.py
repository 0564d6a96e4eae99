"""Work whose counts are known in advance, for checking the counters."""

import contextlib
import ctypes
import functools
import mmap
from collections.abc import Callable
from typing import NamedTuple

from pytest_pmu.abi.machine_code import executable
from pytest_pmu.errors import PmuError
from pytest_pmu.machine import architecture
from pytest_pmu.unpatched import sys, time


class PerTurn(NamedTuple):
    events: int
    tolerance: float
    """How far a sound counter may be off, as a fraction."""


INSTRUCTIONS_PER_TURN = 2
PER_TURN = {"instructions": PerTurn(INSTRUCTIONS_PER_TURN, 0.001), "branches": PerTurn(1, 0.002)}
"""What each turn of the loop adds to an event."""
_LOOP_CODE = {
    "x86_64": bytes.fromhex("48ffcf 75fb c3"),  # dec rdi; jnz; ret
    "aarch64": bytes.fromhex("000400f1 e1ffff54 c0035fd6"),  # subs x0, x0, 1; b.ne; ret
}


def has_loop() -> bool:
    """Not on other systems or architectures, nor where memory cannot be made executable."""
    if sys.platform != "linux" or architecture() not in _LOOP_CODE:
        return False
    try:
        _machine_loop()
    except PmuError:
        return False
    return True


def loop_of(turns: int) -> Callable[[], None]:
    """A call that goes round a loop in machine code `turns` times, at least once."""
    # The argument is converted beforehand, so that every call costs the same.
    return functools.partial(_machine_loop(), ctypes.c_size_t.from_param(turns))


@functools.cache
def _machine_loop() -> Callable[..., None]:
    return ctypes.PYFUNCTYPE(None)(executable(_LOOP_CODE[architecture()]))


def touch_fresh_pages(pages: int) -> None:
    """Causes one page fault for each page."""
    with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # a kernel without huge pages refuses
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1


def spin(nanoseconds: int) -> None:
    """Keeps the thread on a CPU for this long."""
    until = time.thread_time_ns() + nanoseconds
    while time.thread_time_ns() < until:
        pass
