"""The client requests that the tool answers. region.c and tool.h have the same numbers."""

import ctypes
from pathlib import Path

from pytest_pmu.backends.valgrind import client, columns
from pytest_pmu.native.allocator import heap_counts
from pytest_pmu.unpatched import os

BEGIN, END, BEGIN_COMMAND, END_COMMAND, DESCRIBE_PYTHON, END_WARMUP = range(0x504D0000, 0x504D0006)
ALL_THREADS, CHILDREN, PROFILE = 1, 2, 4
FORKS = "forks"
COLUMNS = (
    *("Ir", columns.ALLOCATIONS, columns.ADDRESSES_HASHED, columns.UNSTEERED, FORKS),
    *("Bc", "Bcm", "Bi", "Bim"),
    *("Dr", "Dw", "I1mr", "ILmr", "D1mr", "DLmr", "D1mw", "DLmw"),
    *("stalls", "syscalls", "io-bytes", columns.MAPPED),
    *("blocked-time", columns.ASKED_TO_WAIT, columns.SYNCED, columns.ELAPSED),
    *("allocated-bytes", "peak-memory", columns.RETAINED),
)


class Exchange:
    """A pair of requests, and the memory through which the tool answers them."""

    def __init__(self, begin: int, end: int) -> None:
        self._words = (ctypes.c_int64 * (3 + len(COLUMNS)))()
        self._words[2] = ctypes.addressof(heap) if (heap := heap_counts()) else 0
        self.begin = client.request(begin, ctypes.addressof(self._words))
        self.end = client.request(end, ctypes.addressof(self._words))

    def prepare(self, flags: int) -> None:
        self._words[:2] = [flags, 0]

    @property
    def answered(self) -> bool:
        return bool(self._words[1])

    def counts(self) -> dict[str, int]:
        return dict(zip(COLUMNS, self._words[3:], strict=True))

    def report(self, folder: Path) -> str:
        """The path, without their suffixes, of the files that the tool may have written."""
        return f"{folder}/{os.getpid()}.{self._words[1]}"
