"""Which threads have started, and the counts of those that have ended, from the kernel's records.

Only an event on one CPU can be both inherited and have a buffer, so there is a copy of each for every CPU.
"""

import functools
import resource
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from mmap import PAGESIZE
from weakref import WeakSet

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.records import kinds
from pytest_pmu.counters import tasks
from pytest_pmu.counters.group import PLACEHOLDER, GroupTemplate, KernelGroup, pack_group
from pytest_pmu.unpatched import NativeThread, os, time

_RING_SIZE = 16 * PAGESIZE
_HEAD_OFFSET, _TAIL_OFFSET = 1024, 1032
_HEADER = struct.Struct("IHH")  # type, misc, size
_FORK = struct.Struct("I4xI")  # pid, tid
_ENDING = struct.Struct("4xI32sQ")  # tid, read, event id
_READ = struct.Struct("4Q")  # members, time enabled, time running, count
_SKEW_NS = 100_000


class _Ring:
    def __init__(self, tid: int, cpu: int) -> None:
        self.owner = KernelGroup(pack_group([PLACEHOLDER], watermark=1, wakeup_watermark=1), tid, cpu)
        self._memory = syscall.mmap(self.owner.fds[0], PAGESIZE + _RING_SIZE)
        self.overflowed = False
        _rings.add(self)

    def drain(self) -> Iterator[tuple[int, bytes]]:
        """Each record's type and body."""
        head, tail = struct.unpack_from("QQ", self._memory, _HEAD_OFFSET)
        start = PAGESIZE + tail % _RING_SIZE
        data = self._memory[start : start + head - tail]
        data += self._memory[PAGESIZE : PAGESIZE + head - tail - len(data)]
        struct.pack_into("Q", self._memory, _TAIL_OFFSET, head)
        self.overflowed |= len(data) > _RING_SIZE - PAGESIZE
        while len(data) >= _HEADER.size:
            kind, _, size = _HEADER.unpack_from(data)
            if not _HEADER.size <= size <= len(data):  # threads that end at once can write over each other
                self.overflowed = True
                return
            yield kind, data[_HEADER.size : size]
            data = data[size:]

    def close(self) -> None:
        self._memory.close()
        self.owner.close()


_rings: "WeakSet[_Ring]" = WeakSet()


def _forget_rings() -> None:
    """Closes the rings in a forked child. It lacks their mappings, and may later reuse their addresses."""
    for ring in _rings:
        ring.close()


os.register_at_fork(after_in_child=_forget_rings)


@functools.cache
def kernel_reports_endings() -> bool:
    """Whether the kernel writes a record with a thread's counts when it ends. Many since 5.13 do not."""
    records = ThreadRecords(
        [(GroupTemplate("software", members=[PLACEHOLDER], slots=[0]), 0)], ("inherit",), True
    )
    try:
        records.restart()
        thread = NativeThread(int)
        thread.join()
        for _ in range(1000):
            if thread.native_id not in tasks.threads_of("self"):
                break
            time.sleep(0.001)
        return bool(records.endings())
    finally:
        records.close()


class ThreadRecords:
    """Collects the records of the threads and processes that the `followed` threads start."""

    def __init__(
        self, followed: Sequence[tuple[GroupTemplate, int]], flags: tuple[str, ...], endings: bool
    ) -> None:
        self.started: set[int] = set()
        self._threads_only = "inherit_thread" in flags
        self._rings: dict[int, _Ring] = {}
        self._groups: list[KernelGroup] = []
        self._writers: dict[int, tuple[GroupTemplate, int]] = {}
        """By event id: the template and the CPU."""
        self._reads: dict[int, dict[GroupTemplate, dict[int, bytes]]] = {}
        """By thread, template and CPU."""
        try:
            self._listening = self._listen(followed, flags, endings)
        except OSError:
            self.close()
            self._listening = False

    def _listen(
        self, followed: Sequence[tuple[GroupTemplate, int]], flags: tuple[str, ...], endings: bool
    ) -> bool:
        cpus = tasks.online_cpus()
        tids = list(dict.fromkeys(tid for _, tid in followed))
        # Without groups: whether a member's record still shows its group depends on the kernel.
        apart = {template: _members_of(template) for template, _ in followed}
        writers = [(member, tid) for template, tid in followed for member in apart[template]]
        room = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2  # the rest is left to the measured code
        if len(cpus) * (2 + len(tids)) > room:
            return False
        for tid, cpu in product(tids, cpus):
            self._open(pack_group([PLACEHOLDER], task=1, **dict.fromkeys(flags, 1)), tid, cpu)
        if endings and len(cpus) * (2 + len(tids) + len(writers)) <= room:
            for (member, tid), cpu in product(writers, cpus):
                if not member.cpus or cpu in member.cpus:
                    fd = self._open(member.packed((*flags, "inherit_stat")), tid, cpu)
                    self._writers[syscall.event_id(fd)] = member, cpu
        return True

    def _open(self, attrs: Sequence[bytes], tid: int, cpu: int) -> int:
        if cpu not in self._rings:
            self._rings[cpu] = _Ring(tid, cpu)
        self._groups.append(KernelGroup(attrs, tid, cpu))
        (fd,) = self._groups[-1].fds
        syscall.ioctl(fd, abi.PERF_EVENT_IOC_SET_OUTPUT, self._rings[cpu].owner.fds[0])
        return fd

    @property
    def fds(self) -> list[int]:
        """Descriptors that become readable when there is a new record."""
        return [ring.owner.fds[0] for ring in self._rings.values()]

    @property
    def complete(self) -> bool:
        """Whether every thread that has started since `restart` is known."""
        return self._listening and not any(ring.overflowed for ring in self._rings.values())

    def restart(self) -> None:
        for group in self._groups:
            group.enable()
        self.catch_up()
        self._reads.clear()
        self.started.clear()
        for ring in self._rings.values():
            ring.overflowed = False

    def endings(self) -> dict[int, list[tuple[GroupTemplate, bytes]]]:
        """For each thread, what a read of each of its groups would have given at its end."""
        self.catch_up()
        return {
            tid: [(template, _over_all_cpus(reads.values())) for template, reads in groups.items()]
            for tid, groups in self._reads.items()
        }

    def pause(self) -> None:
        for group in self._groups:
            group.disable()

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()
        while self._rings:
            self._rings.popitem()[1].close()

    def catch_up(self) -> None:
        for ring in self._rings.values():
            for kind, body in ring.drain():
                if kind == kinds.FORK and len(body) >= _FORK.size:
                    pid, tid = _FORK.unpack_from(body)
                    if pid != tid or not self._threads_only:
                        self.started.add(tid)
                elif kind == kinds.READ and len(body) == _ENDING.size:
                    tid, read, event_id = _ENDING.unpack(body)
                    if event_id in self._writers:
                        template, cpu = self._writers[event_id]
                        self._reads.setdefault(tid, {}).setdefault(template, {})[cpu] = read


def _members_of(template: GroupTemplate) -> list[GroupTemplate]:
    return [
        GroupTemplate(template.source, template.pmu, template.cpus, [member], [slot])
        for member, slot in zip(template.members, template.slots, strict=True)
    ]


def _over_all_cpus(reads: Iterable[bytes]) -> bytes:
    """Joins the CPUs' reads. Each copy was enabled throughout, and ran only while the thread was there."""
    _, enabled, running, counts = zip(*map(_READ.unpack, reads), strict=True)
    whole = sum(running) if max(enabled) - sum(running) <= _SKEW_NS else max(enabled)
    return _READ.pack(1, whole, sum(running), sum(counts))
