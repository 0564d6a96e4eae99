"""Each thread's share of a count.

An inherited counter reads as one sum over a thread and all that it started. So each thread that is alive at
a mark gets a second counter, which is not inherited, and one that comes and goes between two marks is known
from the record that the kernel writes when it ends. The totals never depend on any of this.
"""

import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from mmap import PAGESIZE

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.backends.perf import tasks
from pytest_pmu.backends.perf.attach import threads_in
from pytest_pmu.backends.perf.group import PLACEHOLDER, KernelGroup, pack_group
from pytest_pmu.backends.perf.layout import Blueprint
from pytest_pmu.backends.perf.ledger import Ledger, Snapshot
from pytest_pmu.backends.protocol import Scope
from pytest_pmu.model import Number, Reading, ThreadRow

_RECORD_READ = 8
_RING_PAGES = 16
_HEAD_OFFSET, _TAIL_OFFSET = 1024, 1032
_GRACE_S = 0.02


@dataclass(frozen=True, slots=True)
class _Counted:
    name: str
    ledger: Ledger
    reads: Sequence[bytes]

    def since(self, reads: Sequence[bytes]) -> dict[str, Number]:
        readings = self.ledger.tally(Snapshot(reads), Snapshot(self.reads)).readings
        return {reading.name: reading.value for reading in readings if reading.value is not None}


@dataclass(frozen=True, slots=True)
class ThreadMarks:
    """The threads at one moment."""

    alive: Mapping[int, _Counted]
    ended: Mapping[int, _Counted]
    """Since the stretch began, each with the counts of its whole life."""
    complete: bool = True
    """No thread's last record can have been lost."""

    def rows_since(self, before: "ThreadMarks", totals: Sequence[Reading]) -> tuple[ThreadRow, ...]:
        rows = [
            ThreadRow(tid, self.alive[tid].name, self.alive[tid].since(counted.reads))
            for tid, counted in before.alive.items()
        ]
        for tid, counted in self.ended.items():
            if tid not in before.alive and tid not in before.ended:
                rows.append(
                    ThreadRow(tid, counted.name, counted.since([bytes(len(r)) for r in counted.reads]))
                )
        unknown = sorted(self.alive.keys() - {row.tid for row in rows})
        if unknown or not self.complete:
            rest = {
                total.name: max(0, total.value - sum(row.values[total.name] for row in rows))
                for total in totals
                if total.value is not None and rows and all(total.name in row.values for row in rows)
            }
            if len(unknown) == 1 and self.complete:
                rows.append(ThreadRow(unknown[0], self.alive[unknown[0]].name, rest))
            else:
                rows.append(ThreadRow(0, "other threads started in the region", rest))
        return tuple(rows)


class _Ring:
    """Where the threads that one thread starts leave their counts when they end."""

    def __init__(self, tid: int) -> None:
        # An inherited event cannot be mapped, but it can write to another's buffer.
        self.owner = KernelGroup(pack_group([PLACEHOLDER]), tid)
        self._memory = syscall.mmap(self.owner.fds[0], (1 + _RING_PAGES) * PAGESIZE)
        self.overflowed = False

    def drain(self) -> Iterator[tuple[int, int, bytes]]:
        """Each record's thread, event id and read."""
        size = _RING_PAGES * PAGESIZE
        head, tail = struct.unpack_from("QQ", self._memory, _HEAD_OFFSET)
        start = PAGESIZE + tail % size
        data = self._memory[start : start + head - tail]
        data += self._memory[PAGESIZE : PAGESIZE + head - tail - len(data)]
        struct.pack_into("Q", self._memory, _TAIL_OFFSET, head)
        self.overflowed |= len(data) > size - PAGESIZE
        offset = 0
        while offset + 16 <= len(data):
            kind, _, length, _, tid = struct.unpack_from("IHHII", data, offset)
            if length < 16 or offset + length > len(data):
                self.overflowed = True
                return
            if kind == _RECORD_READ:
                (event_id,) = struct.unpack_from("Q", data, offset + length - 8)
                yield tid, event_id, data[offset + 16 : offset + length - 8]
            offset += length

    def close(self) -> None:
        self._memory.close()
        self.owner.close()


class Breakdown:
    def __init__(self, ledger: Ledger, groups: Sequence[KernelGroup], scope: Scope, ignored: Sequence[int]):
        self._totals, self._scope, self._ignored = ledger, scope, set(ignored)
        followed = [
            (*entry, group) for entry, group in zip(ledger.entries, groups, strict=True) if entry[1][0] >= 0
        ]
        self._blueprints = list({id(blueprint): blueprint for blueprint, _, _ in followed}.values())
        self._solo: dict[int, tuple[Ledger, list[KernelGroup]]] = {}
        self._names: dict[int, str] = {}
        self._ended: dict[int, dict[int, tuple[Blueprint, bytes]]] = {}
        self._rings: dict[int, _Ring] = {}
        self._writers: dict[int, tuple[Blueprint, int]] = {}
        self._deaf = False
        for blueprint, (tid, _), group in followed:
            try:
                if tid not in self._rings:
                    self._rings[tid] = _Ring(tid)
                for fd in group.fds:
                    syscall.ioctl(fd, abi.PERF_EVENT_IOC_SET_OUTPUT, self._rings[tid].owner.fds[0])
                    self._writers[syscall.event_id(fd)] = blueprint, group.size
            except OSError:
                self._deaf = True
        self._follow(self._threads())
        self.callers = self._solo[ledger.caller][1] if ledger.caller in self._solo else []
        """To be read with the calling thread's other groups, at the region's edges."""
        self._prepared = ThreadMarks({}, {})

    def prepare(self) -> None:
        alive = self._threads()
        for tid in self._solo.keys() - alive:
            self._names.pop(tid, None)
            for group in self._solo.pop(tid)[1]:
                group.close()
        for _, groups in self._solo.values():
            for group in groups:
                group.enable()
        self._follow(alive)
        self._drain()
        self._ended.clear()
        for ring in self._rings.values():
            ring.overflowed = False
        self._prepared = ThreadMarks({tid: self._counted(tid, KernelGroup.read) for tid in self._solo}, {})
        for group in self.callers:
            group.clear()

    def opening(self) -> ThreadMarks:
        alive, caller = dict(self._prepared.alive), self._totals.caller
        if self.callers and caller in alive:
            alive[caller] = self._counted(caller, KernelGroup.at_begin)
        return ThreadMarks(alive, {})

    def closing(self) -> ThreadMarks:
        caller = self._totals.caller
        alive = {
            tid: self._counted(tid, KernelGroup.at_end if tid == caller else KernelGroup.read)
            for tid in self._solo
        }
        # `join` returns a moment before the kernel ends the thread.
        known = self._solo.keys() | {thread.native_id for thread in threading.enumerate()}
        deadline = time.monotonic() + _GRACE_S
        while not known.issuperset(tids := self._threads()) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._follow(tids)
        alive |= {tid: self._counted(tid, KernelGroup.read) for tid in self._solo if tid not in alive}
        self._drain()
        ended = {
            tid: _Counted(
                "",
                Ledger(self._totals.layout, [(blueprint, (tid, -1)) for blueprint, _ in records.values()]),
                [read for _, read in records.values()],
            )
            for tid, records in self._ended.items()
        }
        return ThreadMarks(
            alive, ended, not self._deaf and not any(r.overflowed for r in self._rings.values())
        )

    def rest(self) -> None:
        for _, groups in self._solo.values():
            for group in groups:
                group.disable()

    def close(self) -> None:
        for _, groups in self._solo.values():
            for group in groups:
                group.close()
        for ring in self._rings.values():
            ring.close()

    def _threads(self) -> list[int]:
        tids = [tid or self._totals.caller for tid in threads_in(self._scope)]
        if self._scope.pid is None and self._scope.children:
            children = (pid for pid in tasks.own_descendants() if pid not in self._ignored)
            tids += [tid for pid in children for tid in tasks.threads_of(pid)]
        return tids

    def _follow(self, tids: Sequence[int]) -> None:
        for tid in tids:
            if tid not in self._solo:
                ledger, groups = self._solo[tid] = Ledger(self._totals.layout), list[KernelGroup]()
                for blueprint in self._blueprints:
                    with suppress(OSError):  # its row then lacks these events
                        groups.append(KernelGroup(blueprint.packed(()), tid))
                        ledger.entries.append((blueprint, (tid, -1)))
                        groups[-1].enable()
            self._names[tid] = tasks.thread_name(tid) or self._names.get(tid, "")
        for thread in threading.enumerate():
            if thread.native_id in self._solo:
                self._names[thread.native_id] = thread.name

    def _counted(self, tid: int, read: Callable[[KernelGroup], bytes]) -> _Counted:
        ledger, groups = self._solo[tid]
        return _Counted(self._names[tid], ledger, [read(group) for group in groups])

    def _drain(self) -> None:
        for ring in self._rings.values():
            for tid, event_id, read in ring.drain():
                blueprint, size = self._writers.get(event_id, (None, 0))
                # Each member writes a record as it leaves its group, and only the first is whole.
                if blueprint and len(read) == size:
                    self._ended.setdefault(tid, {}).setdefault(id(blueprint), (blueprint, read))
