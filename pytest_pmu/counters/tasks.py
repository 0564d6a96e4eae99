"""What /proc and /sys say about processes, threads and CPUs."""

from pytest_pmu.events.sysfs import parse_ranges
from pytest_pmu.unpatched import open, os, time

_PROCESS_CPU_CLOCK = 2

helpers: set[int] = set()
"""Threads and child processes that work for the measurement, and are no part of what is measured."""


def read_file(path: str) -> bytes:
    """Empty if it cannot be read, as when its process has gone."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def read_small_file(path: str) -> bytes:
    """The same for one of a few kilobytes at most, in a third of the time."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 8192)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def threads_of(pid: int | str) -> list[int]:
    """The ids of a process's threads; empty if it has gone."""
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def has_one_thread() -> bool:
    """Whether this process has one thread. Its task folder has two links, and one more for each thread."""
    try:
        return os.stat("/proc/self/task").st_nlink == 3
    except OSError:
        return False


def stat_fields(pid: int) -> list[bytes]:
    """/proc/PID/stat from the state on, which is field 3 in proc(5); empty if the process has gone."""
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def is_alive(pid: int) -> bool:
    fields = stat_fields(pid)
    return bool(fields) and (fields[0] != b"Z" or len(threads_of(pid)) > 1)


def thread_name(tid: int) -> str:
    return read_file(f"/proc/{tid}/comm").decode(errors="replace").rstrip("\n")


def _listed_children(pid: int) -> list[int]:
    lists = (read_file(f"/proc/{pid}/task/{tid}/children") for tid in threads_of(pid))
    return [int(child) for children in lists for child in children.split()]


def descendants_of(pid: int) -> list[int]:
    by_parent: dict[int, list[int]] | None = None
    if not os.path.exists("/proc/thread-self/children"):  # an option when the kernel is built
        by_parent = {}
        for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
            if fields := stat_fields(other):
                by_parent.setdefault(int(fields[1]), []).append(other)
    family = [pid]
    for parent in family:
        family += _listed_children(parent) if by_parent is None else by_parent.pop(parent, [])
    return family[1:]


def own_descendants() -> list[int]:
    """This process's children and theirs, without the `helpers`."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # reaps nothing, and is quick
    except ChildProcessError:
        return []
    return [pid for pid in descendants_of(os.getpid()) if pid not in helpers]


def online_cpus() -> list[int]:
    online = read_file("/sys/devices/system/cpu/online").decode()
    return sorted(parse_ranges(online) or os.sched_getaffinity(0))


def cpu_time(pid: int) -> int | None:
    """The nanoseconds for which a process has run; None if it has gone."""
    try:
        return time.clock_gettime_ns(~pid << 3 | _PROCESS_CPU_CLOCK)
    except OSError:
        return None
