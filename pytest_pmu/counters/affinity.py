"""Confining the whole process to some CPUs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pytest_pmu.counters import tasks
from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import os

_MOST_CPUS = 1 << 16


def cpu_numbers(cpus: Iterable[int], what: str) -> tuple[int, ...]:
    numbers = list(cpus) if isinstance(cpus, Iterable) else []
    if not numbers or not all(type(cpu) is int and 0 <= cpu < _MOST_CPUS for cpu in numbers):
        raise PmuError(f"{what} must be one or more CPU numbers, such as [0, 1], not {cpus!r:.80}.")
    return tuple(sorted(set(numbers)))


@contextmanager
def pinned_to(cpus: Iterable[int]) -> Iterator[None]:
    """Every thread runs on these CPUs within the block, and afterwards where it ran before."""
    wanted = set(cpu_numbers(cpus, "affinity"))
    if not hasattr(os, "sched_setaffinity"):
        raise PmuError("affinity needs Linux. Remove it to run here.")
    callers = os.sched_getaffinity(0)
    previous: dict[int, set[int]] = {}
    try:
        for tid in tasks.threads_of("self"):
            with suppress(ProcessLookupError):
                previous[tid] = os.sched_getaffinity(tid)
        # The kernel drops the CPUs that are not allowed, and objects only if none is left.
        with suppress(OSError):
            os.sched_setaffinity(0, wanted)
        if refused := wanted - os.sched_getaffinity(0):
            raise PmuError(
                f"affinity names CPU {min(refused)}, on which this process may not run. "
                f"Choose among {', '.join(map(str, sorted(callers)))}."
            )
        for tid in tasks.threads_of("self"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(tid, wanted)
        yield
    finally:
        os.sched_setaffinity(0, callers)
        for tid in tasks.threads_of("self"):
            with suppress(OSError):
                os.sched_setaffinity(tid, previous.get(tid, callers))
