"""Work whose counts are known in advance, to hold the counters against."""

import contextlib
import ctypes
import functools
import mmap
import platform
from collections.abc import Callable

from pytest_pmu.abi.machine_code import executable

INSTRUCTIONS_PER_TURN = 2
LOOP_CODE = {
    "x86_64": bytes.fromhex("48ffcf 75fb c3"),  # dec rdi; jnz; ret
    "aarch64": bytes.fromhex("000400f1 e1ffff54 c0035fd6"),  # subs x0, x0, 1; b.ne; ret
}


@functools.cache
def machine_loop() -> Callable[[int], None]:
    """A function that goes round a loop as often as it is told, at least once."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(executable(LOOP_CODE[platform.machine()]))


def loop_of(turns: int) -> Callable[[], None]:
    """The same with its argument converted beforehand, so that every call costs the same."""
    return functools.partial(_bare_loop(), ctypes.c_size_t.from_param(turns))


@functools.cache
def _bare_loop() -> Callable[..., None]:
    return ctypes.PYFUNCTYPE(None)(executable(LOOP_CODE[platform.machine()]))


def touch_fresh_pages(pages: int) -> None:
    """One page fault for each."""
    with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # a kernel without huge pages refuses
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1
