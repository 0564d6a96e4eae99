"""The counts of threads that have ended, from the records that the kernel writes for them.

Only an event on one CPU can be both inherited and have a buffer, so there is a copy of each for every CPU.
"""

import resource
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from mmap import PAGESIZE

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.backends.perf import tasks
from pytest_pmu.backends.perf.group import PLACEHOLDER, KernelGroup, pack_group
from pytest_pmu.backends.perf.layout import Blueprint

_RECORD_READ = 8
_RING_SIZE = 16 * PAGESIZE
_HEAD_OFFSET, _TAIL_OFFSET = 1024, 1032
_HEADER = struct.Struct("IHHII")  # type, misc, size, pid, tid
_READ = struct.Struct("4Q")  # members, time enabled, time running, count
_SKEW_NS = 100_000


class _Ring:
    def __init__(self, tid: int, cpu: int) -> None:
        self.owner = KernelGroup(pack_group([PLACEHOLDER]), tid, cpu)
        self._memory = syscall.mmap(self.owner.fds[0], PAGESIZE + _RING_SIZE)
        self.overflowed = False

    def drain(self) -> Iterator[tuple[int, int, bytes]]:
        """Each record's thread, event id and read."""
        head, tail = struct.unpack_from("QQ", self._memory, _HEAD_OFFSET)
        start = PAGESIZE + tail % _RING_SIZE
        data = self._memory[start : start + head - tail]
        data += self._memory[PAGESIZE : PAGESIZE + head - tail - len(data)]
        struct.pack_into("Q", self._memory, _TAIL_OFFSET, head)
        self.overflowed |= len(data) > _RING_SIZE - PAGESIZE
        while len(data) >= _HEADER.size:
            kind, _, size, _, tid = _HEADER.unpack_from(data)
            if not _HEADER.size <= size <= len(data):  # threads that end at once can write over each other
                self.overflowed = True
                return
            if kind == _RECORD_READ:
                yield tid, struct.unpack_from("Q", data, size - 8)[0], data[_HEADER.size : size - 8]
            data = data[size:]

    def close(self) -> None:
        self._memory.close()
        self.owner.close()


class Endings:
    """It hears of whatever the given threads start."""

    def __init__(self, followed: Sequence[tuple[Blueprint, int]], flags: tuple[str, ...]) -> None:
        self._rings: dict[int, _Ring] = {}
        self._groups: list[KernelGroup] = []
        self._writers: dict[int, tuple[Blueprint, int]] = {}
        """By event id: the blueprint and the CPU."""
        self._reads: dict[int, dict[int, tuple[Blueprint, dict[int, bytes]]]] = {}
        """By thread, blueprint and CPU."""
        try:
            self._hearing = self._listen(followed, (*flags, "inherit_stat"))
        except OSError:
            self.close()
            self._hearing = False

    def _listen(self, followed: Sequence[tuple[Blueprint, int]], flags: tuple[str, ...]) -> bool:
        cpus = tasks.online_cpus()
        needed = len(cpus) * (1 + sum(len(blueprint.members) for blueprint, _ in followed))
        if needed > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:  # leave the rest to the measured code
            return False
        # Without groups: whether a member's record still shows its group depends on the kernel.
        apart = {id(blueprint): _members_of(blueprint) for blueprint, _ in followed}
        for blueprint, tid in followed:
            for member, cpu in product(apart[id(blueprint)], cpus):
                if blueprint.cpus and cpu not in blueprint.cpus:
                    continue
                if cpu not in self._rings:
                    self._rings[cpu] = _Ring(tid, cpu)
                self._groups.append(KernelGroup(member.packed(flags), tid, cpu))
                (fd,) = self._groups[-1].fds
                syscall.ioctl(fd, abi.PERF_EVENT_IOC_SET_OUTPUT, self._rings[cpu].owner.fds[0])
                self._writers[syscall.event_id(fd)] = member, cpu
        return True

    @property
    def complete(self) -> bool:
        """Whether every thread that has ended since `restart` is known."""
        return self._hearing and not any(ring.overflowed for ring in self._rings.values())

    def restart(self) -> None:
        for group in self._groups:
            group.enable()
        self._drain()
        self._reads.clear()
        for ring in self._rings.values():
            ring.overflowed = False

    def so_far(self) -> dict[int, list[tuple[Blueprint, bytes]]]:
        """For each thread, what a read of each of its groups would have given at its end."""
        self._drain()
        return {
            tid: [(blueprint, _over_all_cpus(reads.values())) for blueprint, reads in groups.values()]
            for tid, groups in self._reads.items()
        }

    def rest(self) -> None:
        for group in self._groups:
            group.disable()

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()
        while self._rings:
            self._rings.popitem()[1].close()

    def _drain(self) -> None:
        for ring in self._rings.values():
            for tid, event_id, read in ring.drain():
                if event_id in self._writers and len(read) == _READ.size:
                    blueprint, cpu = self._writers[event_id]
                    _, reads = self._reads.setdefault(tid, {}).setdefault(id(blueprint), (blueprint, {}))
                    reads[cpu] = read


def _members_of(blueprint: Blueprint) -> list[Blueprint]:
    return [
        Blueprint(blueprint.source, blueprint.pmu, blueprint.cpus, [member], [slot])
        for member, slot in zip(blueprint.members, blueprint.slots, strict=True)
    ]


def _over_all_cpus(reads: Iterable[bytes]) -> bytes:
    """Each CPU's copy was enabled throughout, and ran only while the thread was there."""
    _, enabled, running, counts = zip(*map(_READ.unpack, reads), strict=True)
    whole = sum(running) if max(enabled) - sum(running) <= _SKEW_NS else max(enabled)
    return _READ.pack(1, whole, sum(running), sum(counts))
