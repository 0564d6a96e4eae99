"""Running machine code from Python, without a compiler."""

import ctypes
import mmap

from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import os


def executable(code: bytes) -> int:
    """The address of machine code in a mapping that lasts as long as the process."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    writable, private = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    size = ctypes.c_size_t(len(code))
    address: int = libc.mmap(None, size, writable, private, -1, ctypes.c_long(0))
    if address != ctypes.c_void_p(-1).value:
        ctypes.memmove(address, code, len(code))
        # The kernel flushes the instruction cache when a page first becomes executable.
        if libc.mprotect(ctypes.c_void_p(address), size, mmap.PROT_READ | mmap.PROT_EXEC) == 0:
            return address
    raise PmuError(
        f"cannot make memory executable ({os.strerror(ctypes.get_errno())}), which valgrind needs too. "
        "Allow it in the sandbox or the SELinux policy."
    )
