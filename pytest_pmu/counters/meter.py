"""Open counters for one pass.

Only the calling thread's groups are read in `begin` and `end`, so that these cost the same however many
threads there are. The others are read just outside, in `prepare` and `collect`.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import repeat, starmap
from typing import TYPE_CHECKING

from pytest_pmu.counters import reasons, tasks
from pytest_pmu.counters.attach import attach, inheritance
from pytest_pmu.counters.group import KernelGroup
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.counters.ledger import CALLER, Snapshot
from pytest_pmu.counters.preexisting_children import cpu_times
from pytest_pmu.counters.programs import ProgramWatch, anchor
from pytest_pmu.counters.usage import UsageGauge
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope, Tally

if TYPE_CHECKING:
    from pytest_pmu.counters.breakdown import Breakdown

_read_before, _read_after = operator.attrgetter("read_before"), operator.attrgetter("read_after")
_NEVER_BEGUN = Snapshot((), fault="the region was never begun")
_FORKED = "the counters belong to the process that this one was forked from. Open new ones here"
_CLOSED = "the counters were closed before the region ended"


def _in_turn(calls: Sequence[Callable[[], int]]) -> Callable[[], object]:
    """One callable for several, at a steady cost: it runs no bytecode and allocates nothing."""
    if len(calls) < 2:
        return calls[0] if calls else int
    results: list[Iterator[object]] = [starmap(each, repeat(())) for each in calls]
    return partial(next, reduce(partial(map, operator.is_), results))


class PerfMeter:
    def __init__(self, groups: Pass, scope: Scope, *, commands: bool = False) -> None:
        layout = lay_out(groups)
        self._scope = scope
        self._pid = os.getpid()
        self._closed = False
        self._anchor = None
        if commands and layout.blueprints:
            with suppress(OSError):
                self._anchor = anchor(CALLER)
        by_thread = scope.per_thread and bool(layout.blueprints) and scope.cpus is None and not commands
        self.breakdown: Breakdown | None = None
        if by_thread and scope.threads:
            from pytest_pmu.counters import breakdown

            self.breakdown = breakdown.Breakdown(scope)
        self.ledger, self._groups = attach(layout, scope, commands=commands)
        self._programs = self._watch_programs() if layout.counts_calls else None
        self._own: list[KernelGroup] = []
        self._resting: list[KernelGroup] = []
        for (blueprint, place), group in zip(self.ledger.entries, self._groups, strict=True):
            if place == CALLER:
                self._own.append(group)
                if commands:
                    continue
            if blueprint.rests:
                self._resting.append(group)
            else:
                group.enable()
        self._others = self._groups[len(self._own) :]
        follows_children = scope.threads and scope.children and scope.pid is None and scope.cpus is None
        self._preexisting = (
            tasks.own_descendants() if follows_children and self._groups and not commands else []
        )

        at_edges = self._own + self._break_down() if by_thread else self._own
        starts, ends = list(map(_read_before, at_edges)), list(map(_read_after, at_edges))
        self._usage = None
        if layout.usage:
            clock_only = set(layout.usage.values()) == {"duration_time"}
            self._usage = UsageGauge(scope, commands=commands, clock_only=clock_only)
            starts.insert(0, self._usage.mark_before)
            ends.append(self._usage.mark_after)
        self.begin = _in_turn(starts)
        self.end = _in_turn(ends)
        self._prepared = _NEVER_BEGUN

    def _watch_programs(self) -> ProgramWatch | None:
        calls = [(each.indexes[0], place) for each, place in self.ledger.entries if each.source == "calls"]
        if not calls:
            return None
        try:
            return ProgramWatch({place for _, place in calls}, inheritance(self._scope))
        except OSError as error:
            for index, _ in calls:
                self.ledger.reasons[index] = reasons.explain(error, self.ledger.layout.events[index])
            return None

    def _break_down(self) -> list[KernelGroup]:
        pid = self._scope.pid
        self.ledger.caller = threading.get_native_id()
        if self.breakdown:
            return self.breakdown.follow(self.ledger, self._preexisting)
        if pid is None:
            self.ledger.only_thread = self.ledger.caller, threading.current_thread().name
        else:
            self.ledger.only_thread = pid, tasks.thread_name(pid)
        return []

    @property
    def inherited(self) -> bool:
        """Whether this process has the meter only because it was forked from the one that opened it."""
        return os.getpid() != self._pid

    @property
    def sole_group(self) -> KernelGroup | None:
        """The one group, if reading it is all that a stretch takes."""
        extras = self._others or self._resting or self._usage or self._preexisting or self.breakdown
        return self._own[0] if len(self._own) == 1 and not extras else None

    def prepare(self) -> None:
        if fault := self._fault():
            self._prepared = Snapshot((), fault=fault)
            return
        if self._scope.pid is not None and not tasks.is_alive(self._scope.pid):
            fault = f"process {self._scope.pid} does not exist, or has ended. Attach to a running process"
        preexisting = self._preexisting_times()
        if self._usage:
            self._usage.prepare()
        for group in self._resting:
            with suppress(OSError):  # its read will fail too, and say so
                group.enable()
        if self.breakdown:
            self.breakdown.prepare()
        # The caller's groups too: these reads stand in if an ending child makes those in `begin` fail.
        reads = list(map(KernelGroup.read, self._groups))
        self._prepared = Snapshot(reads, None, preexisting, fault, None, self._programs_ran())
        for group in self._own:
            group.clear()

    def opening(self) -> Snapshot:
        """The counters at the last `begin`."""
        early, _, preexisting, fault, _, programs = self._prepared
        if fault:
            return self._prepared
        reads = list(early)
        for index, group in enumerate(self._own):
            reads[index] = group.at_begin() or early[index]
        usage = self._usage.at_begin() if self._usage else None
        threads = self.breakdown.opening() if self.breakdown else None
        return Snapshot(reads, usage, preexisting, None, threads, programs)

    def closing(self) -> Snapshot:
        """The counters at the `end` that has just been called. They go on counting."""
        if fault := self._fault():
            return Snapshot((), fault=fault)
        reads = [*map(KernelGroup.at_end, self._own), *map(KernelGroup.read, self._others)]
        usage = self._usage.at_end() if self._usage else None
        threads = self.breakdown.closing() if self.breakdown else None
        return Snapshot(reads, usage, self._preexisting_times(), None, threads, self._programs_ran())

    def rest(self) -> None:
        """Gives back hardware counters, and stops trapping calls, until the next `prepare`."""
        if not (self._resting or self.breakdown) or self._fault():
            return
        for group in self._resting:
            with suppress(OSError):
                group.disable()
        if self.breakdown:
            self.breakdown.rest()

    def collect(self) -> Tally:
        after = self.closing()
        self.rest()
        return self.ledger.tally(self.opening(), after)

    def close(self) -> None:
        self._closed = True
        for group in self._groups:
            group.close()
        if self._programs:
            self._programs.close()
        if self._anchor:
            self._anchor.close()
        if self.breakdown:
            self.breakdown.close()

    def _fault(self) -> str | None:
        if self._closed:
            return _CLOSED
        return _FORKED if self.inherited else None

    def _programs_ran(self) -> int:
        return self._programs.time_run() if self._programs else 0

    def _preexisting_times(self) -> dict[int, int] | None:
        if not self._preexisting:
            return None
        return cpu_times(self._preexisting)
