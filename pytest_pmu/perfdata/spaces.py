"""Which file was mapped at an address, in a given process at a given time."""

from bisect import bisect_right, insort
from operator import itemgetter
from typing import NamedTuple

from pytest_pmu.abi.records.types import Mmap

KERNEL_PID = -1
_PAGE_BITS = 12
_MAX_CACHED = 100_000
_time = itemgetter(0)


class Mapping(NamedTuple):
    time: int
    start: int
    end: int
    record: Mmap
    number: int
    """Its place among the file's mapping records."""


class AddressSpaces:
    """Takes mappings and forks in any order. The latest mapping wins; a child has its parent's."""

    def __init__(self) -> None:
        self.times: list[int] = [0]
        """When anything changed, in order. Between two of these, every answer stays the same."""
        self._mappings: dict[int, list[Mapping]] = {}
        self._forks: dict[int, list[tuple[int, int]]] = {}
        self._count = 0
        self._by_page: dict[tuple[int, int, int], Mapping] = {}

    def add_mapping(self, time: int, record: Mmap) -> None:
        mapping = Mapping(time, record.start, record.start + record.length, record, self._count)
        self._count += 1
        insort(self._mappings.setdefault(record.pid, []), mapping, key=_time)
        self._changed(time)

    def add_fork(self, time: int, pid: int, parent: int) -> None:
        insort(self._forks.setdefault(pid, []), (time, parent))
        self._changed(time)

    def _changed(self, time: int) -> None:
        if self.epoch(time) != time:
            insort(self.times, time)
        self._by_page.clear()

    def epoch(self, time: int) -> int:
        """The time of the last mapping or fork at or before `time`."""
        return self.times[bisect_right(self.times, time) - 1]

    def find(self, pid: int, epoch: int, address: int) -> Mapping | None:
        key = (pid, epoch, address >> _PAGE_BITS)
        mapping = self._by_page.get(key)
        if mapping is None or not mapping.start <= address < mapping.end:
            mapping = self._search(pid, epoch, address)
            if mapping is not None:
                if len(self._by_page) > _MAX_CACHED:
                    self._by_page.clear()
                self._by_page[key] = mapping
        return mapping

    def _search(self, pid: int, time: int, address: int) -> Mapping | None:
        visited = set()
        while (pid, time) not in visited:
            visited.add((pid, time))
            forks = self._forks.get(pid, [])
            index = bisect_right(forks, time, key=_time)
            forked, parent = forks[index - 1] if index else (0, None)
            mappings = self._mappings.get(pid, [])
            for index in range(bisect_right(mappings, time, key=_time) - 1, -1, -1):
                mapping = mappings[index]
                if mapping.time < forked:  # of an earlier process with this pid
                    break
                if mapping.start <= address < mapping.end:
                    return mapping
            if parent is None:
                break
            pid, time = parent, forked
        return None
