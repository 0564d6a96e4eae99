"""Telling a worker that hangs from one that a back end has only made slow."""

import time
from contextlib import suppress
from pathlib import Path

# pytest-timeout gets the first chance, since it can fail the test and keep the process.
_GRACE_SECONDS = 3


class Watchdog:
    """Time spent computing counts for less, by the back end's slowdown. Time spent waiting counts in full."""

    def __init__(self, pid: int, slowdown: float, default_limit: float) -> None:
        self._pid = pid
        self._slowdown = slowdown
        self._default_limit = default_limit
        self.restart(None)

    def restart(self, test_limit: float | None) -> None:
        self._test_limit = test_limit
        self._spent = 0.0
        self._checked = time.monotonic()

    def expired(self) -> bool:
        now = time.monotonic()
        # A long gap means that this process was stopped too, or the machine asleep.
        elapsed, self._checked = min(now - self._checked, 1.0), now
        self._spent += elapsed / self._slowdown if self._slowdown > 1 and _computing(self._pid) else elapsed
        return self._spent > (self._test_limit + _GRACE_SECONDS if self._test_limit else self._default_limit)

    def complaint(self) -> str:
        if self._test_limit:
            return f"hung and was stopped. Timeout: one run took over {self._test_limit:g} s."
        return (
            f"hung and was stopped: one run took over {self._default_limit:g} s. "
            "If the test needs that long, raise --pmu-timeout."
        )


def _computing(pid: int) -> bool:
    """Whether any thread of the process or of its descendants can run. Without /proc, it is taken to."""
    if not Path("/proc/self/task").exists():
        return True
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            if (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"R":
                return True
            if any(_computing(int(child)) for child in (task / "children").read_bytes().split()):
                return True
    return False
