"""Work whose counts are known in advance, for checking the counters."""

import contextlib
import ctypes
import functools
import mmap
import platform
from collections.abc import Callable

from pytest_pmu.abi.machine_code import executable
from pytest_pmu.unpatched import time

INSTRUCTIONS_PER_TURN = 2
LOOP_CODE = {
    "x86_64": bytes.fromhex("48ffcf 75fb c3"),  # dec rdi; jnz; ret
    "aarch64": bytes.fromhex("000400f1 e1ffff54 c0035fd6"),  # subs x0, x0, 1; b.ne; ret
}


def loop_of(turns: int) -> Callable[[], None]:
    """A call that goes round a loop in machine code `turns` times, at least once."""
    # The argument is converted beforehand, so that every call costs the same.
    return functools.partial(_machine_loop(), ctypes.c_size_t.from_param(turns))


@functools.cache
def _machine_loop() -> Callable[..., None]:
    return ctypes.PYFUNCTYPE(None)(executable(LOOP_CODE[platform.machine()]))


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
