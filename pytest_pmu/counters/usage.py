"""Figures that come from the kernel's accounting and not from counters.

These are perf's tool events, and context switches for users who may not count in the kernel.
"""

from functools import partial
from typing import NamedTuple

from pytest_pmu.counters import tasks
from pytest_pmu.model import Scope
from pytest_pmu.unpatched import os, time


class Usage(NamedTuple):
    duration_time: int
    user_time: int | None = None
    system_time: int | None = None
    switches: int | None = None
    children: frozenset[int] = frozenset()
    """The child processes that have not been waited for, and so are not in the figures."""


class UsageReader:
    """Reads the figures at a span's ends. Like a read, `mark_before` and `mark_after` return a number."""

    def __init__(self, scope: Scope, *, commands: bool, clock_only: bool) -> None:
        import resource

        self._getrusage = resource.getrusage
        self._clock = partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC)
        self._pid = None if clock_only else scope.pid
        self._scope = scope
        self._whose: list[int] = []
        if commands and not clock_only:
            self._whose = [resource.RUSAGE_CHILDREN]
        elif scope.pid is None and scope.cpus is None and not clock_only:
            self._whose = [resource.RUSAGE_SELF if scope.threads else resource.RUSAGE_THREAD]
            if scope.threads and scope.children:
                self._whose.append(resource.RUSAGE_CHILDREN)
        self._follows_children = resource.RUSAGE_CHILDREN in self._whose
        self._before = self._after = Usage(0)
        self._children_before: frozenset[int] = frozenset()

    def prepare(self) -> None:
        self._children_before = self._children()

    def mark_before(self) -> int:
        self._before = self._now()
        return 0

    def mark_after(self) -> int:
        self._after = self._now()
        return 0

    def at_begin(self) -> Usage:
        return self._before._replace(children=self._children_before)

    def at_end(self) -> Usage:
        return self._after._replace(children=self._children())

    def _children(self) -> frozenset[int]:
        return frozenset(tasks.own_descendants() if self._follows_children else ())

    def _now(self) -> Usage:
        now = self._clock()
        if self._pid is not None:
            return self._of_other_process(now, self._pid)
        if not self._whose:
            return Usage(now)
        parts = [self._getrusage(who) for who in self._whose]
        return Usage(
            now,
            sum(round(part.ru_utime * 1e6) for part in parts) * 1000,
            sum(round(part.ru_stime * 1e6) for part in parts) * 1000,
            sum(part.ru_nvcsw + part.ru_nivcsw for part in parts),
        )

    def _of_other_process(self, now: int, pid: int) -> Usage:
        children = self._scope.children
        if not self._scope.threads or not tasks.stat_fields(pid):
            return Usage(now)
        user = system = 0
        for member in [pid, *(tasks.descendants_of(pid) if children else ())]:
            if fields := tasks.stat_fields(member):
                own_user, own_system, reaped_user, reaped_system = map(int, fields[11:15])
                user += own_user + reaped_user * children
                system += own_system + reaped_system * children
        tick = 10**9 // os.sysconf("SC_CLK_TCK")
        return Usage(now, user * tick, system * tick)


def used(name: str, before: Usage, after: Usage) -> int | str:
    """The change in one figure, or the reason why it is not known."""
    old, new = getattr(before, name), getattr(after, name)
    remedy = "Count it as root" if name == "switches" else "Count task-clock instead"
    if old is None or new is None or new < old:
        return f"the kernel's accounting does not give it for another process's threads or for CPUs. {remedy}"
    if name != "duration_time" and before.children != after.children:
        return (
            "it comes from the kernel's accounting, which cannot divide the life of a child process that "
            f"outlasts the region or began before it. {remedy}, or pass children=False"
        )
    return int(new - old)
