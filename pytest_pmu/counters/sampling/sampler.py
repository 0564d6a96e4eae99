"""Taking a capture of the code between `start` and `stop`."""

from pathlib import Path

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records.types import Comm, Mmap
from pytest_pmu.counters import reasons, tasks
from pytest_pmu.counters.sampling import existing
from pytest_pmu.counters.sampling.assembly import capture_from, write_perf_data
from pytest_pmu.counters.sampling.opened import OpenedEvents
from pytest_pmu.counters.sampling.plan import Member, plan
from pytest_pmu.counters.sampling.python_stacks import PythonStacks
from pytest_pmu.counters.sampling.rings import Rings, now
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Capture, Note, Profile, Scope
from pytest_pmu.unpatched import os, tempfile

_NO_SIGNAL = "Python functions are not named: that needs the main thread, and SIGURG or SIGPROF unused"


class Sampler:
    """Samples the code between each `start` and `stop`, and joins it all into one capture.

    Make it before any counter that follows children, or that counter will count its helper process.
    `spec` is in perf's syntax; True means cycles, or cpu-clock where cycles cannot be sampled. Functions
    whose source or binary is under `root` are the project's own.
    """

    def __init__(
        self, spec: str | bool, scope: Scope, events: EventCatalog, root: Path | None = None
    ) -> None:
        self.notes: list[Note] = []
        """What to know when reading the capture, apart from its losses. Complete after `finish`."""
        self._root = root
        self._pid = os.getpid()
        self._running = self._closed = False
        self._known: dict[int, set[Comm | Mmap]] = {}
        self._existing: list[Comm | Mmap] = []
        self._other_helpers: set[int] = set()
        self._result: tuple[Capture, Profile] | None = None
        if isinstance(spec, str):
            self._open(plan(events.parse(spec)), scope)
        else:
            try:
                self._open(plan(events.parse("cycles")), scope)
            except NotCounted:
                self._open(plan(events.parse("cpu-clock")), scope)
        own = [d for d in self._events.descriptors if d.tid == 0 and d.member.samples]
        signalling = own and all(descriptor.member.may_signal for descriptor in own)
        self._python = PythonStacks([descriptor.fd for descriptor in own], root) if signalling else None
        if own and not signalling:
            self.notes.append(
                Note(
                    "no-python-names",
                    "Python functions are named only for user-space samples, up to 25,000 a second",
                )
            )
        if not all(member.attr.get("exclude_kernel") for member in self._events.members):
            self._existing += existing.kernel_state()

    def _open(self, groups: list[list[Member]], scope: Scope) -> None:
        try:
            self._rings = Rings(scope.cpus or tasks.online_cpus())
        except OSError as error:
            event = groups[0][0].event
            raise NotCounted(event.name, reasons.explain(error, event)) from None
        try:
            self._events = OpenedEvents(groups, scope, self._rings)
        except BaseException:
            self._rings.close()
            raise
        self.notes += self._rings.notes + self._events.notes

    def start(self) -> None:
        if self._closed:
            raise PmuError("this sampler has finished. Make another one.")
        if self._running or os.getpid() != self._pid:
            return
        self._note_existing(now())
        no_signal = Note("no-python-names", _NO_SIGNAL)
        if self._python and not self._python.arm() and no_signal not in self.notes:
            self.notes.append(no_signal)
        self._running = True
        self._events.switch(abi.PERF_EVENT_IOC_ENABLE)

    def stop(self) -> None:
        """Does nothing in a forked child, where it would stop the parent's events too."""
        if not self._running or os.getpid() != self._pid:
            return
        self._events.switch(abi.PERF_EVENT_IOC_DISABLE)
        self._running = False
        self._other_helpers |= tasks.helpers - {self._rings.helper_pid}
        if self._python:
            self._python.disarm()

    def _note_existing(self, time: int) -> None:
        """Records the names and mappings that exist now: the kernel reports only later changes."""
        for pid in self._events.processes():
            state, known = list(existing.process_state(pid)), self._known.get(pid, set())
            for record in state:
                if record not in known:
                    self._existing.append(record._replace(sample_id=record.sample_id._replace(time=time)))
            self._known[pid] = set(state)

    def finish(self) -> tuple[Capture, Profile]:
        """Closes the sampler. Returns the capture, and the profile of its first event."""
        if self._result is None:
            if self._closed or os.getpid() != self._pid:
                raise PmuError("this sampler was closed, or belongs to another process. Make another one.")
            try:
                self._result = self._assemble()
            finally:
                self.close()
        return self._result

    def _assemble(self) -> tuple[Capture, Profile]:
        self.stop()
        events = self._events
        self.notes += events.multiplexing_notes()
        overflowed = self._rings.finish()
        uncounted = 0 if events.counts_losses else overflowed
        if uncounted:
            self.notes.append(
                Note(
                    "losses-uncounted",
                    "a buffer was full at the end; before Linux 6.0 what that lost is not counted",
                )
            )
        with tempfile.TemporaryFile() as file:
            write_perf_data(file, events, self._existing, self._rings.output, self._other_helpers, uncounted)
            file.seek(0)
            return capture_from(file, self._root, self._python.at if self._python else None, self.notes)

    def close(self) -> None:
        if self._closed or os.getpid() != self._pid:
            return
        self._closed = True
        try:
            self.stop()
        finally:
            self._events.close()
            self._rings.close()
