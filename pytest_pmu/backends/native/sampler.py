"""Which of the project's lines take the time or the memory, from samples of the main thread's stack."""

import ctypes
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from traceback import walk_stack
from types import FrameType

from pytest_pmu.backends.native import clocks
from pytest_pmu.backends.native.memory import peak_of, resident
from pytest_pmu.counters import tasks
from pytest_pmu.events.extras import CPU_TIME, RSS, WALL_TIME
from pytest_pmu.model import Profile
from pytest_pmu.profiles.places import OwnFrames, Place, profile_of_places
from pytest_pmu.unpatched import signal, time

_INTERVAL_NS = 200_000
_GAUGES: dict[str, Callable[[], int]] = {
    CPU_TIME: clocks.cpu_time,
    WALL_TIME: clocks.wall_time,
    RSS: lambda: resident().now + peak_of(tasks.own_descendants()),
}


class Sampler:
    """Each sample gets the rise of the figure since the one before, so a long native call gets all of its."""

    def __init__(self, figure: str, root: Path, is_wanted: Callable[[], bool]) -> None:
        self._figure, self._gauge, self._root, self._is_wanted = figure, _GAUGES[figure], root, is_wanted
        self._own_frame = OwnFrames(root)
        self._costs: Counter[Place] = Counter()
        self._librt, self._timer = ctypes.CDLL(None), ctypes.c_void_p()
        if not hasattr(self._librt, "timer_create"):
            self._librt = ctypes.CDLL("librt.so.1")
        self._once = (ctypes.c_long * 4)(0, 0, 0, _INTERVAL_NS)  # struct itimerspec

    def start(self) -> None:
        """With a timer and a signal of its own, since tests and pytest-timeout use the alarm."""
        signal.signal(signal.SIGURG, self._take)
        event = (ctypes.c_int * 16)(0, 0, signal.SIGURG)  # struct sigevent
        self._librt.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))
        self._arm()

    def stop(self) -> Profile:
        signal.signal(signal.SIGURG, signal.SIG_DFL)
        self._librt.timer_delete(self._timer)
        return profile_of_places(self._figure, self._costs, self._root)

    def _arm(self) -> None:
        self._before = self._gauge()
        self._librt.timer_settime(self._timer, 0, self._once, None)

    def _take(self, _signal: int, running: FrameType | None) -> None:
        rise = self._gauge() - self._before
        if rise > 0 and self._is_wanted():
            frames = ((self._own_frame(frame), line) for frame, line in walk_stack(running))
            if place := [(own, line or own.line) for own, line in frames if own]:
                self._costs[tuple(reversed(place))] += rise
        self._arm()
