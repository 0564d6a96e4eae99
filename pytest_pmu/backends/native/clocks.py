"""The CPU time of this process with all its descendants, and an elapsed time that load does not stretch."""

from resource import RUSAGE_CHILDREN, RUSAGE_THREAD, getrusage

from pytest_pmu.counters import tasks
from pytest_pmu.unpatched import os, time

_NS_PER_TICK = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
_TIMES_OF_ENDED_CHILDREN = slice(13, 15)  # in `tasks.stat_fields`


def cpu_of_descendants() -> int:
    """In nanoseconds, of the ended ones and the living."""
    ended = getrusage(RUSAGE_CHILDREN)
    total = round((ended.ru_utime + ended.ru_stime) * 1e9)
    for pid in tasks.own_descendants():
        ticks = sum(map(int, tasks.stat_fields(pid)[_TIMES_OF_ENDED_CHILDREN]))
        total += (tasks.cpu_time(pid) or 0) + ticks * _NS_PER_TICK
    return total


def cpu_time() -> int:
    return cpu_of_descendants() + time.process_time_ns()


def wall_time() -> int:
    """A clock in nanoseconds that stands still while the calling thread waits for a CPU."""
    queued = _time_queued()
    while True:
        now, before, queued = time.monotonic_ns(), queued, _time_queued()
        if queued == before:
            return now - queued


def waits() -> int:
    """How often the calling thread has given up its CPU to wait for something."""
    return getrusage(RUSAGE_THREAD).ru_nvcsw


def _time_queued() -> int:
    fields = tasks.read_small_file("/proc/thread-self/schedstat").split()
    return int(fields[1]) if fields else 0
