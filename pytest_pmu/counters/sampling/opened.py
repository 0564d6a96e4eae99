"""The sampling events, opened on each thread and CPU and pointed at the rings."""

import errno
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import pack_attr
from pytest_pmu.abi.records.cursor import Cursor
from pytest_pmu.abi.records.sample import ReadLayout
from pytest_pmu.abi.records.types import ReadValues
from pytest_pmu.counters import reasons, tasks
from pytest_pmu.counters.attach import threads_in
from pytest_pmu.counters.sampling.plan import Member
from pytest_pmu.counters.sampling.rings import Rings
from pytest_pmu.errors import NotCounted
from pytest_pmu.model import Note, Scope
from pytest_pmu.unpatched import os

_SIDE_BAND = dict.fromkeys(("mmap", "mmap2", "comm", "comm_exec", "task"), 1)
_ATTEMPTS = 10
_WHOLE_TIME = 0.95


class Descriptor(NamedTuple):
    fd: int
    member: Member
    tid: int
    leads: bool


class OpenedEvents:
    """Each event is opened for every CPU, since an inherited one can have a ring only if bound to one."""

    def __init__(self, groups: Sequence[Sequence[Member]], scope: Scope, rings: Rings) -> None:
        self.groups = groups
        self.descriptors: list[Descriptor] = []
        self.notes: list[Note] = []
        self._scope, self._rings = scope, rings
        self._current = groups[0][0]
        for member in self.members:
            member.attr["read_format"] |= abi.PERF_FORMAT_LOST
            if scope.threads and scope.cpus is None:
                member.attr.update(inherit=1, inherit_thread=int(not scope.children))
        try:
            self._open_with_fallbacks()
        except BaseException:
            self.close()
            raise

    @property
    def members(self) -> list[Member]:
        return [member for group in self.groups for member in group]

    @property
    def counts_losses(self) -> bool:
        return bool(self.members[0].attr["read_format"] & abi.PERF_FORMAT_LOST)

    def _open_with_fallbacks(self) -> None:
        while True:
            try:
                self._open_on_all_threads()
                return
            except OSError as error:
                self.close()
                if error.errno != errno.EINVAL or not self._ask_for_less():
                    raise NotCounted(self._current.event.name, self._explain(error)) from None

    def _ask_for_less(self) -> bool:
        """Drops a setting that older kernels refuse. False if there is none left to drop."""
        attr = self._current.attr
        if attr.get("inherit") and attr["sample_type"] & abi.PERF_SAMPLE_READ:
            for member in self.members:
                member.attr.update(inherit=0, inherit_thread=0)
            self.notes.append(
                Note(
                    "not-inherited",
                    "before Linux 6.12, `:S` does not follow threads and children that start later",
                )
            )
            return True
        if self.counts_losses:  # new in Linux 6.0
            for member in self.members:
                member.attr["read_format"] &= ~abi.PERF_FORMAT_LOST
            return True
        return False

    def _explain(self, error: OSError) -> str:
        if error.errno == errno.EMFILE:
            return (
                "the process ran out of file descriptors: sampling takes one for each event, thread and CPU. "
                "Raise `ulimit -n`, or pass threads=False"
            )
        if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
            return (
                "this machine can count it but not sample it, or not in this group or with these settings. "
                "Try it alone and without modifiers, or sample on cpu-clock"
            )
        whole_cpus = self._scope.cpus is not None
        return reasons.explain(error, self._current.event, pid=self._scope.pid, system_wide=whole_cpus)

    def _threads(self) -> list[int]:
        if self._scope.cpus is not None:
            return [-1]
        return [tid for tid in threads_in(self._scope) if tid not in tasks.helpers]

    def _open_on_all_threads(self) -> None:
        for _ in range(_ATTEMPTS):
            self.close()
            tids = self._threads()
            for tid in tids:
                with suppress(ProcessLookupError):  # a thread that has ended does no more work
                    self._open_on(tid)
            if not self.descriptors:
                raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
            # A thread that appeared meanwhile may or may not have inherited the events.
            if set(self._threads()).issubset(tids):
                return
        self.notes.append(
            Note("threads-missed", "threads kept starting while sampling began, so some may be left out")
        )

    def _open_on(self, tid: int) -> None:
        for cpu, ring in self._rings.fds.items():
            tracked = False
            for group in self.groups:
                leader = -1
                for member in (member for member in group if not member.cpus or cpu in member.cpus):
                    self._current = member
                    if not tracked:  # or each mapping would be recorded once for each event
                        member.attr.update(_SIDE_BAND)
                        tracked = True
                    attr = member.attr | {"disabled": int(leader < 0)}
                    fd = syscall.perf_event_open(pack_attr(attr), tid, cpu, leader)
                    self.descriptors.append(Descriptor(fd, member, tid, leader < 0))
                    leader = fd if leader < 0 else leader
                    member.ids.append(syscall.event_id(fd))
                    syscall.ioctl(fd, abi.PERF_EVENT_IOC_SET_OUTPUT, ring)

    def processes(self) -> list[int]:
        """The processes that may be sampled if sampling starts now."""
        scope = self._scope
        if scope.cpus is not None:
            return [int(name) for name in os.listdir("/proc") if name.isdigit()]
        pid = scope.pid or os.getpid()
        family = [pid, *(tasks.descendants_of(pid) if scope.threads and scope.children else ())]
        return [pid for pid in family if pid not in tasks.helpers]

    def switch(self, request: int) -> None:
        # The caller's own come first in the list. They go on last and off first.
        step = -1 if request == abi.PERF_EVENT_IOC_ENABLE else 1
        for descriptor in self.descriptors[::step]:
            if descriptor.leads:
                syscall.ioctl(descriptor.fd, request)

    def _readings(self) -> Iterator[tuple[Descriptor, ReadValues]]:
        read_format = self.members[0].attr["read_format"]
        layout = ReadLayout(read_format)
        for descriptor in self.descriptors:
            if descriptor.leads or not read_format & abi.PERF_FORMAT_GROUP:
                for _ in range(_ATTEMPTS):
                    with suppress(ChildProcessError):  # while a child exits
                        if data := syscall.read(descriptor.fd, 4096):
                            yield descriptor, layout.decode(Cursor(data, "="))
                        break

    def lost(self) -> int:
        return sum(count.lost for _, values in self._readings() for count in values.counts)

    def multiplexing_notes(self) -> Iterator[Note]:
        """A note for each group that did not have the PMU all the time."""
        enabled: Counter[tuple[str, int]] = Counter()
        running: Counter[str] = Counter()
        for descriptor, values in self._readings():
            if descriptor.leads and descriptor.member.event.source == "hardware":
                # Each CPU's event was enabled for all of a thread's time, and ran while it was there.
                name = descriptor.member.event.name
                key = (name, descriptor.tid if descriptor.tid >= 0 else descriptor.fd)
                enabled[key] = max(enabled[key], values.enabled)
                running[name] += values.running
        for name, time in running.items():
            whole = sum(spent for (other, _), spent in enabled.items() if other == name)
            if time < _WHOLE_TIME * whole:
                yield Note(
                    "partly-sampled",
                    f"{name} had a counter for {time / whole:.0%} of the time, and was sampled only then",
                )

    def close(self) -> None:
        while self.descriptors:
            syscall.close(self.descriptors.pop().fd)
        for member in self.members:
            member.ids = []
