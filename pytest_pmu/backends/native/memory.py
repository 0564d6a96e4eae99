"""How far resident memory rises, and how much memory repeated runs leave behind."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from operator import sub
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import ClassVar, NamedTuple

from pytest_pmu.counters import tasks
from pytest_pmu.unpatched import gc, open, os, sys, time

_READINGS = "memory-of-descendants"  # a file in a worker's folder, to which pytest's process adds lines
_PF_FORKNOEXEC = 0x40
_SIZE_OF_A_SMALL_OBJECT = 64  # Python tells only how many there are
_RESIDENT_SLACK = 2_000_000  # bytes by which an allocator may grow without a leak
_libc = ctypes.CDLL(None)


class _Mallinfo(ctypes.Structure):
    _fields_ = (
        ("of_arenas", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("of_fast_bins", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("free", ctypes.c_size_t * 2),
    )


KNOWS_HEAP = hasattr(_libc, "mallinfo2")
if KNOWS_HEAP:
    _libc.mallinfo2.restype = _Mallinfo


def _heap_in_use() -> int:
    """The bytes that this process has from `malloc` and in Python's own pools, without any garbage."""
    gc.collect()
    held = _libc.mallinfo2()
    return int(held.in_use + held.mapped) + _SIZE_OF_A_SMALL_OBJECT * sys.getallocatedblocks()


def release_free_memory() -> None:
    """Or a region could take it without growing."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


class Resident(NamedTuple):
    peak: int
    now: int


def resident(pid: int | str = "self") -> Resident:
    """In bytes. Both are 0 for a process that has ended."""
    words = tasks.read_small_file(f"/proc/{pid}/status").partition(b"VmHWM:")[2].split(None, 4)
    return Resident(1024 * int(words[0]), 1024 * int(words[3])) if words else Resident(0, 0)


class LeakWatch:
    """What grows in both halves of some runs. Call `note` before them, halfway, and after them."""

    def __init__(self, *, with_resident: bool) -> None:
        """Only resident memory shows what is kept without `malloc`, and only roughly."""
        self._with_resident = with_resident
        self._sizes: list[tuple[int, int, int]] = []

    def note(self, runs: int) -> None:
        heap = _heap_in_use()
        self._sizes.append((runs, heap, resident().now if self._with_resident else 0))

    def growth_per_run(self) -> int | None:
        if len(self._sizes) < 3:
            return None
        halves = (map(sub, later, earlier) for earlier, later in pairwise(self._sizes))
        return min(max(0, heap, pages - _RESIDENT_SLACK) // int(runs) for runs, heap, pages in halves)


class _Descendant(NamedTuple):
    pid: int
    peak: int
    unshared: int
    """A fork shares with its parent all that the parent has."""


def _look_at(descendants: list[int]) -> Iterator[_Descendant]:
    for pid in descendants:
        if fields := tasks.stat_fields(pid):
            shared = resident(int(fields[1])).peak if int(fields[6]) & _PF_FORKNOEXEC else 0
            peak = resident(pid).peak
            yield _Descendant(pid, peak, max(0, peak - shared))


def peak_of(descendants: list[int]) -> int:
    return sum(each.unshared for each in _look_at(descendants))


def note_descendants(folder: Path, pid: int) -> None:
    """Called often in pytest's process, since a test's own cannot look at a child while it waits for it."""
    now = time.monotonic_ns()
    if seen := [b"%d,%d,%d" % each for each in _look_at(tasks.descendants_of(pid))]:
        with open(folder / _READINGS, "ab") as file:
            file.write(b"%d %b\n" % (now, b" ".join(seen)))


def forget_descendants(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.unlink(folder / _READINGS)


class Growth(NamedTuple):
    peak: int
    """Of this process and its descendants together."""
    kept: int
    """How much more this process has at the end."""
    has_descendants: bool


class PeakWatch:
    """How far resident memory rises between its making and `end`. Watches may overlap."""

    _open: ClassVar[set["PeakWatch"]] = set()

    def __init__(self, folder: Path | None) -> None:
        """`folder` is the worker's."""
        peak, self._start = resident()
        for other in self._open:
            other._highest = max(other._highest, peak)
        self._highest: int = self._start
        self._open.add(self)
        descendants = tasks.own_descendants()
        for pid in (os.getpid(), *descendants):
            _reset_peak(pid)
        self._folder, self._ended = folder, getrusage(RUSAGE_CHILDREN)
        self._peaks_at_start = {each.pid: each.peak for each in _look_at(descendants)}
        self._began = time.monotonic_ns()

    def end(self) -> Growth:
        self._open.discard(self)
        peak, now = resident()
        highest = max(self._highest, peak)
        ended, descendants = getrusage(RUSAGE_CHILDREN), tasks.own_descendants()
        if not descendants and ended.ru_minflt == self._ended.ru_minflt:
            return Growth(highest - self._start, now - self._start, has_descendants=False)
        theirs = max(map(self._growth_of, (_look_at(descendants), *self._noted_looks())))
        if ended.ru_maxrss > self._ended.ru_maxrss:  # a child's begins at that of its parent
            theirs = max(theirs, 1024 * ended.ru_maxrss - highest)
        return Growth(highest - self._start + max(0, theirs), now - self._start, has_descendants=True)

    def _growth_of(self, descendants: Iterable[_Descendant]) -> int:
        at_start = self._peaks_at_start
        return sum(peak - at_start[pid] if pid in at_start else own for pid, peak, own in descendants)

    def _noted_looks(self) -> Iterator[list[_Descendant]]:
        text = tasks.read_file(f"{self._folder}/{_READINGS}") if self._folder else b""
        for moment, *seen in map(bytes.split, text.split(b"\n")[:-1]):
            if int(moment) > self._began:
                yield [_Descendant(*map(int, each.split(b","))) for each in seen]


def _reset_peak(pid: int) -> None:
    with suppress(OSError):  # an earlier peak then stands
        descriptor = os.open(f"/proc/{pid}/clear_refs", os.O_WRONLY)
        try:
            os.write(descriptor, b"5")
        finally:
            os.close(descriptor)
