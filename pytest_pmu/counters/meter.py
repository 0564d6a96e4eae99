"""The perf back end's meter: the open counters of one pass.

Only the calling thread's groups are read in `begin` and `end`, so that these cost the same however many
threads there are. The others are read just outside, in `prepare` and `collect`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import repeat, starmap
from typing import TYPE_CHECKING

from pytest_pmu.counters import reasons, tasks
from pytest_pmu.counters.attach import attach, inheritance
from pytest_pmu.counters.decoder import Snapshot
from pytest_pmu.counters.group import CALLER, KernelGroup
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.counters.preexisting_children import cpu_times
from pytest_pmu.counters.programs import ProgramWatch, uninherited_event
from pytest_pmu.counters.usage import UsageReader
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope, Tally
from pytest_pmu.unpatched import os

if TYPE_CHECKING:
    from pytest_pmu.counters.thread_counters import ThreadCounters

_read_before, _read_after = operator.attrgetter("read_before"), operator.attrgetter("read_after")
_NEVER_BEGUN = Snapshot((), failure="the region was never begun")
_FORKED = "the counters belong to the process that this one was forked from. Open new ones here"
_CLOSED = "the counters were closed before the region ended"


def _chained(calls: Sequence[Callable[[], int]]) -> Callable[[], object]:
    """A callable that makes these calls in order, at a steady cost: no bytecode, and no allocation."""
    if len(calls) < 2:
        return calls[0] if calls else int
    results: list[Iterator[object]] = [starmap(each, repeat(())) for each in calls]
    return partial(next, reduce(partial(map, operator.is_), results))


class PerfMeter:
    """With `commands`, it counts the programs that the caller starts, and not the caller."""

    def __init__(self, groups: Pass, scope: Scope, *, commands: bool = False) -> None:
        layout = lay_out(groups)
        self._scope = scope
        self._pid = os.getpid()
        self._closed = False
        self._uninherited = None
        if commands and layout.templates:
            with suppress(OSError):
                self._uninherited = uninherited_event(CALLER)
        self._threads: ThreadCounters | None = None
        if scope.per_thread and scope.threads and layout.templates:
            from pytest_pmu.counters import thread_counters

            self._threads = thread_counters.ThreadCounters(scope)
        self.decoder, self._groups = attach(layout, scope, commands=commands)
        self._programs = self._watch_programs() if layout.counts_calls else None
        self._own: list[KernelGroup] = []
        """The calling thread's groups."""
        self._pausable: list[KernelGroup] = []
        """The groups that are disabled between spans, because they take a counter or slow the process."""
        for (template, place), group in zip(self.decoder.entries, self._groups, strict=True):
            if place == CALLER:
                self._own.append(group)
                if commands:
                    continue
            if template.source != "software":
                self._pausable.append(group)
            else:
                group.enable()
        self._others = self._groups[len(self._own) :]
        follows_children = scope.threads and scope.children and scope.pid is None and scope.cpus is None
        self._preexisting = (
            tasks.own_descendants() if follows_children and self._groups and not commands else []
        )

        at_edges = self._own
        if self._threads:
            at_edges = self._own + self._threads.follow(self.decoder, self._preexisting)
        starts, ends = list(map(_read_before, at_edges)), list(map(_read_after, at_edges))
        self._usage = None
        if layout.usage:
            clock_only = set(layout.usage.values()) == {"duration_time"}
            self._usage = UsageReader(scope, commands=commands, clock_only=clock_only)
            starts.insert(0, self._usage.mark_before)
            ends.append(self._usage.mark_after)
        self.begin = _chained(starts)
        self.end = _chained(ends)
        self._prepared = _NEVER_BEGUN

    def _watch_programs(self) -> ProgramWatch | None:
        calls = [(each.indexes[0], place) for each, place in self.decoder.entries if each.source == "calls"]
        if not calls:
            return None
        try:
            return ProgramWatch({place for _, place in calls}, inheritance(self._scope))
        except OSError as error:
            for index, _ in calls:
                self.decoder.reasons[index] = reasons.explain(error, self.decoder.layout.events[index])
            return None

    @property
    def inherited(self) -> bool:
        """Whether this process has the meter only because it was forked from the one that opened it."""
        return os.getpid() != self._pid

    @property
    def only_group(self) -> KernelGroup | None:
        """The meter's only group, if a span needs nothing but a read of it at each end."""
        extras = self._others or self._pausable or self._usage or self._preexisting or self._threads
        return self._own[0] if len(self._own) == 1 and not extras else None

    def prepare(self) -> None:
        if failure := self._failure():
            self._prepared = Snapshot((), failure=failure)
            return
        if self._scope.pid is not None and not tasks.is_alive(self._scope.pid):
            failure = f"process {self._scope.pid} does not exist, or has ended. Attach to a running process"
        preexisting = cpu_times(self._preexisting) if self._preexisting else None
        if self._usage:
            self._usage.prepare()
        for group in self._pausable:
            with suppress(OSError):  # its read will fail too, and say so
                group.enable()
        if self._threads:
            self._threads.prepare()
        # The caller's groups too: these reads stand in if an ending child makes those in `begin` fail.
        reads = list(map(KernelGroup.read, self._groups))
        self._prepared = Snapshot(reads, None, preexisting, failure, None, self._programs_ran())
        for group in self._own:
            group.clear()

    def opening(self) -> Snapshot:
        """The counters at the last `begin`, or at `prepare` for those that `begin` does not read."""
        early, _, preexisting, failure, _, programs = self._prepared
        if failure:
            return self._prepared
        reads = list(early)
        for index, group in enumerate(self._own):
            reads[index] = group.at_begin() or early[index]
        usage = self._usage.at_begin() if self._usage else None
        threads = self._threads.opening() if self._threads else None
        return Snapshot(reads, usage, preexisting, None, threads, programs)

    def closing(self) -> Snapshot:
        """The counters at the `end` that has just been called. They go on counting."""
        if failure := self._failure():
            return Snapshot((), failure=failure)
        reads = [*map(KernelGroup.at_end, self._own), *map(KernelGroup.read, self._others)]
        usage = self._usage.at_end() if self._usage else None
        threads = self._threads.closing() if self._threads else None
        preexisting = cpu_times(self._preexisting) if self._preexisting else None
        return Snapshot(reads, usage, preexisting, None, threads, self._programs_ran())

    def pause(self) -> None:
        """Frees the hardware counters, and stops trapping calls, until the next `prepare`."""
        if not (self._pausable or self._threads) or self._failure():
            return
        for group in self._pausable:
            with suppress(OSError):
                group.disable()
        if self._threads:
            self._threads.pause()

    def collect(self) -> Tally:
        after = self.closing()
        self.pause()
        return self.decoder.tally(self.opening(), after)

    def close(self) -> None:
        self._closed = True
        for group in self._groups:
            group.close()
        if self._programs:
            self._programs.close()
        if self._uninherited:
            self._uninherited.close()
        if self._threads:
            self._threads.close()

    def _failure(self) -> str | None:
        if self._closed:
            return _CLOSED
        return _FORKED if self.inherited else None

    def _programs_ran(self) -> int:
        return self._programs.time_run() if self._programs else 0
