"""A model of the kernel for hardware that is not at hand, put in the place of `abi.syscall`'s calls.

Time passes, and events happen, only in `work`, in the loop of known work, and for a moment at each read.
"""

import errno
import struct
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import unpack_attr
from pytest_pmu.backends.perf import trust
from pytest_pmu.counters import known_work, layout, own_cost, passes, probe, reasons
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.unpatched import os
from tests.support.needs import ROOT

_TOPDOWN_METRICS = range(0x8000, 0x8800)
_EXCLUSIONS = ("exclude_user", "exclude_kernel", "exclude_hv", "exclude_guest", "exclude_host")
_INSTRUCTIONS = (abi.PERF_COUNT_HW_INSTRUCTIONS, 0x08)
_CONFTEST = """
import os, pathlib, tempfile, pytest
from tests.counters.stand_in import Kernel
from tests.events import machines

sysfs = pathlib.Path(tempfile.mkdtemp(dir=os.environ["STAND_IN_FOLDER"]))
KERNEL = Kernel(pytest.MonkeyPatch(), machines.zen4(sysfs))
vars(KERNEL).update(eval(os.environ["STAND_IN_STATE"]))

@pytest.fixture
def kernel():
    return KERNEL
"""


def install(project, **state):
    """Gives each process of a project's runs a `Kernel` with these attributes, as the fixture `kernel`."""
    project.write("conftest.py", _CONFTEST)
    project.env.update(
        PYTHONPATH=str(ROOT), STAND_IN_FOLDER=str(project.path.parent), STAND_IN_STATE=repr(state)
    )


def _refuse(number):
    raise OSError(number, os.strerror(number))


@dataclass(eq=False)
class _Group:
    pmu: object
    cpu: int
    members: list = field(default_factory=list)
    counts: list = field(default_factory=list)
    on: bool = False
    lost: bool = False
    enabled: int = 0
    running: int = 0


class Kernel:
    def __init__(self, monkeypatch, sysfs, *, counters=4):
        self.catalog = EventCatalog(sysfs=sysfs)
        self.pmus = {pmu.type: pmu for pmu in self.catalog.devices.pmus}
        self.cores = [pmu for pmu in self.pmus.values() if pmu.is_core]
        self.counters = counters
        self.settings = {"perf_event_paranoid": 2, "nmi_watchdog": 0}
        self.privileged = True
        self.missing = set()
        """(PMU name, config) pairs that the hardware lacks."""
        self.dead = False
        self.miscounts = {}
        """By the name of a PMU, what its counts of the known loop are multiplied by."""
        self.held = 0
        """How many counters another program has pinned."""
        self.shared = False
        """Another program's events, which are not pinned, take every counter for half of each `work`."""
        self.opened = []
        self._groups, self._fds = {}, count(1_000_000)
        self._cpus = set(range(16))
        self._allowed, self._cpu = self._cpus, 0
        for name in ("perf_event_open", "ioctl", "read", "reader", "close"):
            monkeypatch.setattr(syscall, name, getattr(self, name))
        monkeypatch.setattr(syscall, "why_unsupported", lambda: None)
        monkeypatch.setattr(os, "sched_getaffinity", lambda tid: set(self._allowed), raising=False)
        monkeypatch.setattr(os, "sched_setaffinity", self._set_affinity, raising=False)
        monkeypatch.setattr(os, "cpu_count", lambda: len(self._cpus))
        monkeypatch.setattr(reasons, "read_setting", self.settings.get)
        monkeypatch.setattr(reasons, "_under_seccomp", bool)
        monkeypatch.setattr(known_work, "has_loop", lambda: True)
        monkeypatch.setattr(known_work, "loop_of", lambda turns: partial(self.loop, turns))
        (instructions,) = self.catalog.parse("instructions")[0].events
        monkeypatch.setattr(trust, "instructions", lambda: instructions)
        remembered = [(probe, "_known"), (probe, "_held"), (layout, "_layouts"), (trust, "_known")]
        for module, name in [*remembered, (own_cost, "_known")]:
            monkeypatch.setattr(module, name, {})
        monkeypatch.setattr(passes, "_plan", passes._plan.__wrapped__)

    def work(self, nanoseconds, cpu=0):
        """Each event that is on a counter happens once a nanosecond."""
        self._cpu = cpu
        half = nanoseconds // 2
        self._pass(half, lambda group, member: half)
        self._pass(nanoseconds - half, lambda group, member: nanoseconds - half, others_turn=False)

    def loop(self, turns):
        def events(group, member):
            per_turn = 2 if member["config"] & abi.PERF_HW_EVENT_MASK in _INSTRUCTIONS else 1
            return round(turns * per_turn * self.miscounts.get(group.pmu and group.pmu.name, 1))

        self._pass(turns, events)

    def _set_affinity(self, tid, cpus):
        self._allowed = set(cpus)
        self._cpu = self._cpu if self._cpu in self._allowed else min(cpus)

    def _pass(self, nanoseconds, events, others_turn=True):
        taken = {}
        for group in sorted(
            dict.fromkeys(self._groups.values()), key=lambda group: not group.members[0]["pinned"]
        ):
            if not group.on or group.lost:
                continue
            group.enabled += nanoseconds
            if pmu := group.pmu:
                if pmu.is_core and pmu.cpus and group.cpu == -1 and self._cpu not in pmu.cpus:
                    continue
                if self.shared and others_turn and not group.members[0]["pinned"]:
                    continue
                free = self.counters - (self.settings["nmi_watchdog"] + self.held if pmu.is_core else 0)
                needed = taken.get((pmu.name, group.cpu), 0) + self._counters_for(group)
                if needed > free:
                    group.lost = bool(group.members[0]["pinned"])
                    continue
                taken[pmu.name, group.cpu] = needed
            group.running += nanoseconds
            for index, member in enumerate(() if self.dead else group.members):
                group.counts[index] += events(group, member)

    @staticmethod
    def _counters_for(group):
        hardware = [attr for attr in group.members if attr["type"] != abi.PERF_TYPE_SOFTWARE]
        return sum(attr["config"] not in _TOPDOWN_METRICS for attr in hardware)

    def _pmu_for(self, attr):
        if attr["type"] == abi.PERF_TYPE_SOFTWARE:
            return None
        if attr["type"] in (abi.PERF_TYPE_HARDWARE, abi.PERF_TYPE_HW_CACHE):
            pmu = self.pmus.get(attr["config"] >> abi.PERF_PMU_TYPE_SHIFT) or next(iter(self.cores), None)
        else:
            pmu = self.pmus.get(attr["type"])
        if pmu is None or (pmu.name, attr["config"] & abi.PERF_HW_EVENT_MASK) in self.missing:
            _refuse(errno.ENOENT)
        return pmu

    def perf_event_open(self, packed, pid=0, cpu=-1, group_fd=-1):
        attr = unpack_attr(packed)
        if not self.privileged and (
            self.settings["perf_event_paranoid"] > 2 or pid == -1 or not attr["exclude_kernel"]
        ):
            _refuse(errno.EACCES)
        pmu = self._pmu_for(attr)
        group = self._groups[group_fd] if group_fd != -1 else _Group(pmu, cpu)
        if pmu and pmu.cpumask and (pid != -1 or attr["inherit"] or any(attr[name] for name in _EXCLUSIONS)):
            _refuse(errno.EINVAL)
        if pmu and pmu.is_core and pmu.cpus and cpu != -1 and cpu not in pmu.cpus:
            _refuse(errno.ENOENT)
        if pmu and group.pmu and pmu is not group.pmu:
            _refuse(errno.EINVAL)
        is_metric = pmu and pmu.name in ("cpu", "cpu_core") and attr["config"] in _TOPDOWN_METRICS
        if is_metric and [member["config"] for member in group.members[:1]] != [0x400]:
            _refuse(errno.EINVAL)
        if self._counters_for(_Group(pmu, cpu, [*group.members, attr])) > self.counters:
            _refuse(errno.EINVAL)
        group.pmu = group.pmu or pmu
        group.on = group.on or bool(attr["enable_on_exec"])
        group.members.append(attr)
        group.counts.append(0)
        fd = next(self._fds)
        self._groups[fd] = group
        self.opened.append((pmu and pmu.name, pid, cpu))
        return fd

    def ioctl(self, fd, request, argument=0):
        self._groups[fd].on = {abi.PERF_EVENT_IOC_ENABLE: True, abi.PERF_EVENT_IOC_DISABLE: False}[request]

    def read(self, fd, size):
        group = self._groups[fd]
        # Only a probe, which is pinned, sees its own reading: the tests then need not allow for it.
        self._pass(1000, lambda each, member: group.members[0]["pinned"])
        words = (len(group.counts), group.enabled, group.running, *group.counts)
        return b"" if group.lost else struct.pack(f"{len(words)}Q", *words)

    def reader(self, fd, into):
        def read():
            data = self.read(fd, len(into))
            into[: len(data)] = data
            return len(data)

        return read

    def close(self, fd):
        if self._groups.pop(fd, None) is None:
            os.close(fd)
