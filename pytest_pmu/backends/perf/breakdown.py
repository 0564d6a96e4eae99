"""Each thread's share of a count.

An inherited counter reads as one sum over a thread and all that it started. So each thread that is alive at
a mark gets a second counter, which is not inherited, and one that comes and goes between two marks is known
from the record that the kernel writes when it ends. The totals never depend on any of this.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_pmu.backends.perf import tasks
from pytest_pmu.backends.perf.attach import inheritance, threads_in
from pytest_pmu.backends.perf.endings import Endings
from pytest_pmu.backends.perf.group import KernelGroup
from pytest_pmu.backends.perf.ledger import Ledger, Snapshot
from pytest_pmu.backends.protocol import Scope
from pytest_pmu.model import Number, Reading, ThreadRow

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


class Breakdown:
    def __init__(self, ledger: Ledger, scope: Scope, ignored: Sequence[int]) -> None:
        self._totals, self._scope, self._ignored = ledger, scope, set(ignored)
        followed = [(blueprint, tid) for blueprint, (tid, _) in ledger.entries if tid >= 0]
        self._blueprints = list({id(blueprint): blueprint for blueprint, _ in followed}.values())
        self._solo: dict[int, tuple[Ledger, list[KernelGroup]]] = {}
        self._names: dict[int, str] = {}
        self._endings = Endings(followed, inheritance(scope))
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
        self._endings.restart()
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
        layout = self._totals.layout
        ended = {
            tid: _Counted("", Ledger(layout, [(b, (tid, -1)) for b, _ in reads]), [read for _, read in reads])
            for tid, reads in self._endings.so_far().items()
        }
        return ThreadMarks(alive, ended, self._endings.complete)

    def rest(self) -> None:
        for _, groups in self._solo.values():
            for group in groups:
                group.disable()
        self._endings.rest()

    def close(self) -> None:
        for _, groups in self._solo.values():
            for group in groups:
                group.close()
        self._endings.close()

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
