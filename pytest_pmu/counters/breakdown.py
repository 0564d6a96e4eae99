"""Each thread's share of a count.

An inherited counter reads as one sum over a thread and all that it started. So each thread gets a second
counter, which is not inherited: those that exist at once, and later ones as soon as the lookout hears of
them. The totals never depend on any of this, and what the rows miss of them gets a row of its own.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytest_pmu.counters import tasks
from pytest_pmu.counters.attach import inheritance, threads_in
from pytest_pmu.counters.group import KernelGroup
from pytest_pmu.counters.ledger import Ledger, Snapshot
from pytest_pmu.counters.lifetimes import Lifetimes, kernel_reports_endings
from pytest_pmu.counters.lookout import Lookout
from pytest_pmu.model import Number, Reading, Scope, ThreadRow

_GRACE_S = 0.02


@dataclass(frozen=True, slots=True)
class _Counted:
    name: str
    ledger: Ledger
    reads: Sequence[bytes]

    def since(self, before: "_Counted | None" = None) -> dict[str, Number]:
        reads = before.reads if before else [bytes(len(read)) for read in self.reads]
        readings = self.ledger.tally(Snapshot(reads), Snapshot(self.reads)).readings
        return {reading.name: reading.value for reading in readings if reading.value is not None}


@dataclass(frozen=True, slots=True)
class ThreadMarks:
    """The threads at one moment."""

    alive: Mapping[int, _Counted]
    ended: Mapping[int, _Counted]
    """Since the stretch began, each with the counts of its whole life."""
    started: frozenset[int] = frozenset()
    complete: bool = True
    """No thread can have gone unnoticed."""

    def rows_since(self, before: "ThreadMarks", totals: Sequence[Reading]) -> tuple[ThreadRow, ...]:
        names = {tid: counted.name for tid, counted in self.alive.items()}
        values = {tid: self.alive[tid].since(counted) for tid, counted in before.alive.items()}
        for tid in sorted(self.ended.keys() - before.ended.keys() - values.keys()):
            values[tid] = self.ended[tid].since()
        late = sorted((self.alive.keys() | (self.started - before.started)) - values.keys())
        if len(late) == 1 and self.complete:
            values[late[0]] = _remainder(totals, list(values.values()))
        elif late or not self.complete:
            values |= {tid: self.alive[tid].since() for tid in late if tid in self.alive}
            names[0], values[0] = "not attributed", _remainder(totals, list(values.values()))
        return tuple(ThreadRow(tid, names.get(tid, ""), row) for tid, row in values.items())


def _remainder(totals: Sequence[Reading], rows: Sequence[Mapping[str, Number]]) -> dict[str, Number]:
    return {
        total.name: max(0, total.value - sum(row.get(total.name, 0) for row in rows))
        for total in totals
        if total.value is not None and any(total.name in row for row in rows)
    }


class Breakdown:
    """Made before the counters are opened, and told of them through `follow`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._endings = kernel_reports_endings()
        self._lookout = Lookout()
        self._lock = threading.Lock()
        self._counting = self._failed = False
        self._solo: dict[int, tuple[Ledger, list[KernelGroup]]] = {}
        self._names: dict[int, str] = {}
        self._prepared = ThreadMarks({}, {})

    def follow(self, totals: Ledger, ignored: Sequence[int]) -> list[KernelGroup]:
        """Gives the calling thread's groups, to be read with its others at the region's edges."""
        self._totals, self._ignored = totals, set(ignored)
        followed = [(blueprint, tid) for blueprint, (tid, _) in totals.entries if tid >= 0]
        self._blueprints = list({id(blueprint): blueprint for blueprint, _ in followed}.values())
        self._lifetimes = Lifetimes(followed, inheritance(self._scope), self._endings)
        self._open_on(self._threads())
        self._callers = self._solo[totals.caller][1] if totals.caller in self._solo else []
        self._lookout.watch(self._lifetimes.fds, self._on_news)
        return self._callers

    def prepare(self) -> None:
        with self._lock:
            self._lifetimes.restart()
            alive = self._threads()
            for tid in self._solo.keys() - alive:
                del self._names[tid]
                for group in self._solo.pop(tid)[1]:
                    group.close()
            for group in self._groups():
                group.enable()
            self._failed = False
            self._open_on(alive)
            self._prepared = ThreadMarks(
                {tid: self._counted(tid, KernelGroup.read) for tid in self._solo}, {}
            )
            for group in self._callers:
                group.clear()
            self._counting = True

    def opening(self) -> ThreadMarks:
        alive, caller = dict(self._prepared.alive), self._totals.caller
        if self._callers:
            alive[caller] = self._counted(caller, KernelGroup.at_begin)
        return ThreadMarks(alive, {})

    def closing(self) -> ThreadMarks:
        caller, layout, lifetimes = self._totals.caller, self._totals.layout, self._lifetimes
        with self._lock:
            self._open_on(self._threads())
            alive = {
                tid: self._counted(tid, KernelGroup.at_end if tid == caller else KernelGroup.read)
                for tid in self._solo
            }
            if self._endings:
                self._wait_for_joined_threads()
            ended = {
                tid: _Counted(
                    "", Ledger(layout, [(b, (tid, -1)) for b, _ in reads]), [read for _, read in reads]
                )
                for tid, reads in lifetimes.endings().items()
            }
            return ThreadMarks(
                alive, ended, frozenset(lifetimes.started), lifetimes.complete and not self._failed
            )

    def rest(self) -> None:
        with self._lock:
            self._counting = False
            for group in self._groups():
                group.disable()
            self._lifetimes.rest()

    def close(self) -> None:
        self._lookout.close()
        for group in self._groups():
            group.close()
        self._lifetimes.close()

    def _on_news(self) -> None:
        with self._lock:
            if self._counting:
                self._lifetimes.catch_up()
                self._open_on(self._threads())

    def _wait_for_joined_threads(self) -> None:
        """`join` returns a moment before the kernel ends the thread and writes its record."""
        staying = self._prepared.alive.keys() | {thread.native_id for thread in threading.enumerate()}
        deadline = time.monotonic() + _GRACE_S
        while not staying.issuperset(self._threads()) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _groups(self) -> list[KernelGroup]:
        return [group for _, groups in self._solo.values() for group in groups]

    def _threads(self) -> list[int]:
        try:
            tids = [tid or self._totals.caller for tid in threads_in(self._scope, self._totals.caller)]
            if self._scope.pid is None and self._scope.children:
                children = (pid for pid in tasks.own_descendants() if pid not in self._ignored)
                tids += [tid for pid in children for tid in tasks.threads_of(pid)]
        except OSError:  # out of descriptors
            self._failed = True
            return list(self._solo)
        return tids

    def _open_on(self, tids: Sequence[int]) -> None:
        for tid in tids:
            if tid not in self._solo:
                try:
                    groups = [KernelGroup(blueprint.packed(()), tid) for blueprint in self._blueprints]
                except OSError as error:
                    self._failed |= not isinstance(error, ProcessLookupError)
                    continue
                for group in groups:
                    group.enable()
                entries = [(blueprint, (tid, -1)) for blueprint in self._blueprints]
                self._solo[tid] = Ledger(self._totals.layout, entries), groups
        known = {thread.native_id: thread.name for thread in threading.enumerate()}
        for tid in self._solo.keys() & tids:
            self._names[tid] = known.get(tid) or self._names.get(tid) or tasks.thread_name(tid)

    def _counted(self, tid: int, read: Callable[[KernelGroup], bytes]) -> _Counted:
        ledger, groups = self._solo[tid]
        return _Counted(self._names[tid], ledger, [read(group) for group in groups])
