"""Every perf_event system call that pytest-pmu makes. Failures are OSErrors with the kernel's errno.

Call these as `syscall.name(…)`, so that tests can replace them with a model of the kernel.
"""

import ctypes
import errno
import functools
import mmap as mapping
from collections.abc import Callable

from pytest_pmu.abi.constants import PERF_EVENT_IOC_ID, PERF_FLAG_FD_CLOEXEC
from pytest_pmu.unpatched import os, sys

# The numbers of perf_event_open and read.
_NUMBERS = {
    "x86_64": (298, 0),
    "aarch64": (241, 63),
    "riscv64": (241, 63),
    "loongarch64": (241, 63),
    "ppc64le": (319, 3),
}
_POWERPC_IOC_NONE = 1 << 29


def why_unsupported() -> str | None:
    """Why no perf system call can be made from this interpreter; None if one can be tried."""
    if sys.platform != "linux":
        return f"perf_event needs Linux, and this is {sys.platform}"
    if _machine() not in _NUMBERS or sys.maxsize < 2**32:
        return f"perf_event needs a 64-bit Python on one of {', '.join(_NUMBERS)}"
    return None


@functools.cache
def _machine() -> str:
    return os.uname().machine


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    long = ctypes.c_long
    libc.syscall.argtypes = [long, ctypes.c_char_p, long, long, long, long]
    libc.ioctl.argtypes = [ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p]
    return libc


@functools.cache
def _bare_read() -> Callable[..., int]:
    # Not libc's `read`, which takes more instructions once the process has had a second thread.
    return functools.partial(ctypes.PyDLL(None).syscall, _word(_NUMBERS[_machine()][1]))


@functools.lru_cache(maxsize=1024)
def _word(number: int) -> object:
    """An argument in ctypes' own form, which is not converted again on each call."""
    return ctypes.c_long.from_param(number)


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def perf_event_open(attr: bytes, pid: int = 0, cpu: int = -1, group_fd: int = -1) -> int:
    """A descriptor, closed on exec, for the event that `pack_attr` describes."""
    if reason := why_unsupported():
        raise OSError(errno.ENOSYS, reason)
    # A copy, because the kernel writes its own size into a structure that it finds too new.
    copy = (ctypes.c_char * len(attr)).from_buffer_copy(attr)
    number = _NUMBERS[_machine()][0]
    return _checked(_libc().syscall(number, copy, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC))


def ioctl(fd: int, request: int, argument: int = 0) -> int:
    if _machine() == "ppc64le":
        # PowerPC has three direction bits: a request without data sets one, and reading is one lower.
        request = request ^ 0xC0000000 if request >> 31 else request | _POWERPC_IOC_NONE
    return _checked(_libc().ioctl(fd, request, argument))


def event_id(fd: int) -> int:
    """The id by which records refer to this event."""
    answer = ctypes.c_uint64()
    ioctl(fd, PERF_EVENT_IOC_ID, ctypes.addressof(answer))
    return answer.value


read = functools.partial(os.read)  # pyfakefs would recognise the functions themselves
close = functools.partial(os.close)


def reader(fd: int, into: bytearray) -> Callable[[], int]:
    """A call that reads into the buffer and returns the length, or -1.

    It is for the start and end of counted work: it runs no bytecode and keeps the GIL, so no other thread
    runs between it and the work.
    """
    buffer = ctypes.byref(ctypes.c_char.from_buffer(into))
    return functools.partial(_bare_read(), _word(fd), buffer, _word(len(into)))


def mmap(fd: int, length: int) -> mapping.mmap:
    """The event's ring buffer, its first page included."""
    return mapping.mmap(fd, length, mapping.MAP_SHARED, mapping.PROT_READ | mapping.PROT_WRITE)
