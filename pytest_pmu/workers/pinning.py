"""What a worker's environment holds still, and what it could not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.workers.start import Start

_ADDR_NO_RANDOMIZE = 0x0040000
_QUERY = 0xFFFFFFFF
_PR_SET_PDEATHSIG = 1
# Idle threads of numerical libraries spin for a time that differs from run to run.
_THREAD_POOLS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
_TRACING = ("COV_CORE_", "COVERAGE_PROCESS_", "PYTEST_CURRENT_TEST")

ALL = ("hash seed", "address layout")


def pinned_interpreter(start: Start) -> list[str]:
    """-E would ignore the pinned hash seed too, so the other variables are withheld instead."""
    return [word for word in start.interpreter if word != "-E"]


def ignored_variables(start: Start) -> list[str]:
    ignoring = "-E" in start.interpreter
    return [name for name in start.environment if ignoring and name.startswith("PYTHON")]


def pinned_environment(start: Start, layout: int, launcher: Launcher) -> dict[str, str]:
    left_out = (*_TRACING, *launcher.withheld, *ignored_variables(start))
    environment = {name: value for name, value in start.environment.items() if not name.startswith(left_out)}
    environment = dict.fromkeys(_THREAD_POOLS, "1") | environment | {"PYTHONHASHSEED": "0"}
    if layout:
        environment["PYTEST_PMU_PADDING"] = "x" * (layout * 328)  # it moves the stack
    return environment | dict(launcher.environment())


def _personality(value: int) -> int:
    if sys.platform != "linux":
        return -1
    import ctypes

    result: int = ctypes.CDLL(None).personality(ctypes.c_ulong(value))
    return result


@contextmanager
def fixed_addresses() -> Iterator[None]:
    """Programs that this thread starts get the same addresses each time, unless a container forbids it."""
    before = _personality(_QUERY)
    changed = before != -1 and _personality(before | _ADDR_NO_RANDOMIZE) != -1
    try:
        yield
    finally:
        if changed:
            _personality(before)


def unpinned(launcher_fixes_addresses: bool) -> tuple[str, ...]:
    """What is not held still, as the worker itself finds it."""
    personality = _personality(_QUERY)
    fixed = launcher_fixes_addresses or (personality != -1 and personality & _ADDR_NO_RANDOMIZE)
    return tuple(
        name for name, held in zip(ALL, (not sys.flags.hash_randomization, fixed), strict=True) if not held
    )


def die_with_parent() -> None:
    if sys.platform == "linux":
        import ctypes
        import signal

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def can_isolate() -> bool:
    return os.name == "posix" and bool(sys.executable)
