"""Telling a worker that hangs from one that a back end has only made slow."""

from contextlib import suppress
from pathlib import Path

from pytest_pmu.unpatched import time
from pytest_pmu.workers.messages import SECONDS_BETWEEN_REPORTS

# pytest-timeout gets the first chance, since it can fail the test and keep the process.
_GRACE_SECONDS = 3
_DEFAULT_NATIVE_SECONDS = 600
_DEFAULT_WALL_SECONDS = 1800


class Watchdog:
    """Holds a run to two limits: one on the wall clock, and one on the time that it would take natively.

    For the second, time spent computing counts for less, by the back end's slowdown. Waiting counts in full.
    """

    def __init__(self, pid: int, slowdown: float, wall: float | None, native: float | None = None) -> None:
        """A limit of None is the default."""
        self._pid, self._slowdown = pid, slowdown
        self._given_wall, self._given_native = wall, native or wall
        self.restart(None)

    def restart(self, test_limit: float | None) -> None:
        """A run has begun. `test_limit` is pytest-timeout's."""
        self._test_limit = test_limit
        self._native_limit = self._given_native or _DEFAULT_NATIVE_SECONDS
        if test_limit:
            self._native_limit = test_limit + _GRACE_SECONDS
        self._wall_limit = self._given_wall or max(_DEFAULT_WALL_SECONDS, self._native_limit)
        self.seconds = self._native_seconds = 0.0
        self._checked = time.monotonic()

    def expired(self) -> bool:
        now = time.monotonic()
        # A long gap means that this process was stopped too, or the machine asleep.
        elapsed, self._checked = min(now - self._checked, 1.0), now
        self.seconds += elapsed
        slowed = self._slowdown > 1 and _computing(self._pid)
        self._native_seconds += elapsed / self._slowdown if slowed else elapsed
        overrun = max(self.seconds - self._wall_limit, self._native_seconds - self._native_limit)
        return overrun > SECONDS_BETWEEN_REPORTS  # the run at hand may have begun that much later

    def complaint(self) -> str:
        stopped = f"hung, and was stopped after {self.seconds:,.1f} s of one run."
        if self._test_limit and self._native_seconds > self._native_limit:
            return f"{stopped} Timeout: the test's limit is {self._test_limit:g} s."
        return f"{stopped} If the test needs longer, raise --pmu-timeout."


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
