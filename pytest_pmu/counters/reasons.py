"""Why the kernel refused an event, and what to do about it.

The system call is always tried first. Settings are read only to explain a refusal.
"""

import errno

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import pack_attr
from pytest_pmu.counters.tasks import read_file
from pytest_pmu.events.event import Event
from pytest_pmu.unpatched import os

NO_PMU = (
    "this machine has no PMU (most cloud VMs and CI runners hide it). Use a machine that exposes one, "
    "or keep to instructions, which valgrind counts without it"
)
READS_ZERO = (
    "this machine's PMU accepts the event but counts nothing, as some hypervisors' do. Install valgrind, "
    "which counts instructions without a PMU"
)
IN_USE = (
    "another user of the PMU, such as a profiler, holds the CPU's counters. Stop it, or give "
    "--pmu-backend=valgrind, which counts instructions without them"
)
KERNEL_ONLY = "it happens only in the kernel, so in user space it would always read 0. Remove the :u"
_AS_ROOT = "Run as root or with CAP_PERFMON, or run `sudo sysctl kernel.perf_event_paranoid={}`"
_USER_ONLY = {"exclude_kernel": 1, "exclude_hv": 1, "disabled": 1}


def read_setting(name: str) -> int | None:
    try:
        return int(read_file(f"/proc/sys/kernel/{name}"))
    except ValueError:
        return None


def _under_seccomp() -> bool:
    return b"\nSeccomp:\t2" in read_file("/proc/self/status")


def _error_of(kind: int, config: int) -> int | None:
    try:
        syscall.close(syscall.perf_event_open(pack_attr({"type": kind, "config": config, **_USER_ONLY})))
    except OSError as error:
        return error.errno
    return None


def why_nothing_opens() -> str | None:
    """Why even the simplest event is refused; None if it is not."""
    if reason := syscall.why_unsupported():
        return f"{reason}. Count `bytecodes`, which works everywhere, or run on 64-bit Linux"
    number = _error_of(abi.PERF_TYPE_SOFTWARE, abi.PERF_COUNT_SW_TASK_CLOCK)
    if number not in (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.ENODEV, errno.ENOENT):
        return None
    # Levels above 2 are Debian's and Ubuntu's own, and CAP_PERFMON does not lift them.
    paranoid = read_setting("perf_event_paranoid") or 0
    lower_it = "`sudo sysctl kernel.perf_event_paranoid=2` on the host"
    if number == errno.EACCES and paranoid > 2:
        return (
            f"kernel.perf_event_paranoid is {paranoid}, which forbids all counting without CAP_SYS_ADMIN. "
            f"Run {lower_it}"
        )
    if _under_seccomp():
        return (
            "a seccomp filter, such as Docker's default one, blocks perf_event_open. Start the container "
            "with `--cap-add PERFMON`, or with a seccomp profile that allows the call"
        ) + (f". Also run {lower_it}" if paranoid > 2 else "")
    if number in (errno.EPERM, errno.EACCES):
        return (
            "a security module or sandbox denies perf_event_open. Allow it in the SELinux or AppArmor policy"
        )
    return (
        "this kernel has no perf_event (gVisor, WSL 1 and user-mode emulators lack it). "
        "Install valgrind, which counts instructions without it"
    )


def _has_pmu() -> bool:
    generic = (abi.PERF_COUNT_HW_CPU_CYCLES, abi.PERF_COUNT_HW_INSTRUCTIONS)
    return any(_error_of(abi.PERF_TYPE_HARDWARE, config) is None for config in generic)


def never_scheduled(members: int) -> str:
    """The reason to give for a group of this many hardware events that opens and then never runs."""
    reason = IN_USE
    if members > 1:
        reason = (
            f"its group of {members} events needs more counters than the CPU has free. "
            "Split the group, or name the events without braces"
        )
    if read_setting("nmi_watchdog"):
        reason += ". The NMI watchdog holds one counter, which `sudo sysctl kernel.nmi_watchdog=0` frees"
    return reason


def miscounted(event: str, expected: int, counted: int) -> str:
    return (
        f"this machine's PMU counts wrongly, as some hypervisors' do: {counted:,} {event} in a loop that has "
        f"{expected:,}. Use another machine, or --pmu-backend=valgrind, which counts instructions without it"
    )


def explain(error: OSError, event: Event, *, pid: int | None = None, system_wide: bool = False) -> str:
    """The cause of a failure to open the event, and its remedy."""
    number = error.errno
    if number in (errno.EMFILE, errno.ENFILE):
        return (
            "the process ran out of file descriptors: each event takes one for each thread or CPU. "
            "Raise `ulimit -n`, count fewer events, or pass threads=False"
        )
    if reason := why_nothing_opens():
        return reason
    if number == errno.ESRCH:
        return f"process {pid} does not exist, or has ended. Attach to a running process"
    if event.source == "hardware" and not _has_pmu():
        return NO_PMU
    if number in (errno.EACCES, errno.EPERM):
        if system_wide:
            return f"counting whole CPUs needs privileges. {_AS_ROOT.format(0)}"
        if pid is not None:
            return f"this user may not observe process {pid}. Run as its owner, or as root"
        return f"counting in the kernel needs privileges. {_AS_ROOT.format(1)}"
    if event.source in ("breakpoint", "calls"):
        if number == errno.ENOSPC:
            return (
                "the CPU's breakpoint registers (four on x86) are all in use. Count fewer functions at once, "
                "and close other Counters"
            )
        return f"the kernel refused the breakpoint ({os.strerror(number or 0)}). Check its address and length"
    if number == errno.EBUSY:
        return "another program has exclusive use of the PMU. Stop that profiler"
    if number in (errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL, errno.ENODEV, errno.ENXIO):
        owner = "CPU" if event.source == "hardware" else "machine"
        return (
            f"this {owner} has no such event, or not with these settings. `pytest-pmu list` shows its events"
        )
    return f"perf_event_open failed: {error.strerror}. `pytest-pmu doctor` shows what this machine can count"
