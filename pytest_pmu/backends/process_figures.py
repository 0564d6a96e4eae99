"""`io-bytes` and `blocked-time` from the kernel's accounting, for the back ends that run natively."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pytest_pmu.backends.protocol import Meter
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.events.extras import BLOCKED, NOISE_OF_A_WAIT
from pytest_pmu.model import Reading, Scope, Tally
from pytest_pmu.unpatched import os, time

_FILES = {"io-bytes": "/proc/self/io", BLOCKED: "/proc/self/schedstat"}


def why_not_of_one_process(scope: Scope, started_processes: bool) -> str | None:
    """For the figures that are known only of the measuring process as a whole."""
    if not scope.threads:
        return "it is known only for all threads together. Remove threads=False."
    if started_processes and scope.children:
        return "it is known only for the test's own process, and this is the work of others too."
    return None


@cache
def why_no_accounting(name: str) -> str | None:
    if os.path.exists(_FILES[name]):
        return None
    return f"it is read from {_FILES[name]}, which this system lacks. Count it under valgrind, on Linux."


def split(groups: Pass, *sources: str) -> tuple[Pass, list[Event]]:
    """The groups without the events of these sources, and those events."""
    taken = [event for group in groups for event in group.events if event.source in sources]
    if not taken:
        return groups, taken
    rest = (tuple(event for event in group.events if event.source not in sources) for group in groups)
    return tuple(EventGroup(events) for events in rest if events), taken


class NoMeter:
    """For a pass whose figures are all read outside `begin` and `end`."""

    prepare = begin = end = close = staticmethod(lambda: None)

    def collect(self) -> Tally:
        return Tally(())


class _Accounts(NamedTuple):
    not_running: int
    """The wall clock, less the CPU time of all threads."""
    queued: dict[str, int]
    """How long each thread has waited for a CPU."""
    waits: int
    work_of_children: int
    moved: int


class ProcessMeter:
    """Adds the readings of `events` to those of another meter."""

    def __init__(self, meter: Meter, events: Sequence[Event], scope: Scope, backend: str) -> None:
        import resource

        self._meter, self._events, self._scope, self._backend = meter, events, scope, backend
        self._usage = resource.getrusage
        self._whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        self._own_bytes = 0

    def prepare(self) -> None:
        self._meter.prepare()
        self.begin, self.end = self._meter.begin, self._meter.end
        self._before = self._accounts()

    def collect(self) -> Tally:
        before, after = self._before, self._accounts()
        tally = self._meter.collect()
        started = after.work_of_children != before.work_of_children
        readings = (self._reading(event, before, after, started) for event in self._events)
        return tally._replace(readings=(*tally.readings, *readings), started_processes=started)

    def close(self) -> None:
        self._meter.close()

    def _reading(self, event: Event, before: _Accounts, after: _Accounts, started: bool) -> Reading:
        reading = Reading(event.name, unit=event.unit, backend=self._backend)
        if reason := why_not_of_one_process(self._scope, started and event.generic == BLOCKED):
            return reading._replace(reason=reason)
        if event.generic != BLOCKED:
            if started and not self._scope.children:
                return reading._replace(
                    reason="the kernel adds the bytes of children. Remove children=False."
                )
            return reading._replace(value=after.moved - before.moved)
        queued = sum(max(0, total - before.queued.get(thread, 0)) for thread, total in after.queued.items())
        waits = after.waits - before.waits
        # Without a wait, any time that is left over was taken by a hypervisor.
        blocked = max(0, after.not_running - before.not_running - queued) if waits else 0
        return reading._replace(value=blocked, noise=waits * NOISE_OF_A_WAIT or None)

    def _accounts(self) -> _Accounts:
        queued, moved = {}, 0
        with suppress(OSError):
            for thread in os.listdir("/proc/self/task"):
                with suppress(OSError, IndexError):
                    queued[thread] = int(self._read(f"/proc/self/task/{thread}/schedstat")[1])
        not_running = time.monotonic_ns() - time.process_time_ns()
        own, children = map(self._usage, self._whose)
        with suppress(OSError):
            own_bytes, words = self._own_bytes, self._read(_FILES["io-bytes"])
            moved = int(words[1]) + int(words[3]) - own_bytes
        return _Accounts(not_running, queued, own.ru_nvcsw, children.ru_minflt, moved)

    def _read(self, path: str) -> list[bytes]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            text = os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
        self._own_bytes += len(text)
        return text.split()
