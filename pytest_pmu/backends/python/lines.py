"""Which of the project's lines raise memory, wait, or read and write, where valgrind has not said so.

A trace function reads one figure between any two such lines. That is slow, and so only for a failing test.
"""

import tracemalloc
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

from pytest_pmu.events.extras import BLOCKED, PEAK
from pytest_pmu.model import Tally
from pytest_pmu.profiles.places import OwnFrames, Place, profile_of_places
from pytest_pmu.unpatched import open, os, sys, threading, time

_Gauge = Generator[int, None, None]
"""Each value is how much a figure has risen since the one before."""


def _memory(figure: str) -> _Gauge:
    """Of the peak, each rise goes to the line that made it, which need not be the one that holds most."""
    started, highest, held = not tracemalloc.is_tracing(), 0, 0
    tracemalloc.start()
    try:
        while True:
            now, peak = tracemalloc.get_traced_memory()
            tracemalloc.reset_peak()
            yield peak - (highest if figure == PEAK else held)
            highest, held = max(highest, peak), now
    finally:
        if started:
            tracemalloc.stop()


def _waiting(_figure: str) -> _Gauge:
    from resource import RUSAGE_SELF, getrusage

    before = 0, 0
    while True:
        now = getrusage(RUSAGE_SELF).ru_nvcsw, time.monotonic_ns() - time.process_time_ns()
        # Time passes without a wait too, while other processes have the CPU.
        yield now[1] - before[1] if now[0] != before[0] else 0
        before = now


def _reads_and_writes(figure: str) -> _Gauge:
    before = 0
    with open("/proc/self/io", "rb", buffering=0) as file:
        while True:
            text = os.pread(file.fileno(), 4096, 0)
            read, written, reads, writes = map(int, text.split()[1:8:2])
            now, own = (reads + writes, 1) if figure == "syscalls" else (read + written, len(text))
            yield now - before
            before = now + own


_GAUGES = {
    **dict.fromkeys((PEAK, "allocated-bytes"), _memory),
    **dict.fromkeys(("io-bytes", "syscalls"), _reads_and_writes),
    BLOCKED: _waiting,
}


class LineMeter:
    def __init__(self, figure: str, root: Path) -> None:
        self._figure, self._root = figure, root
        self._own_frame = OwnFrames(root)

    def prepare(self) -> None:
        self._costs: Counter[Place] = Counter()
        self._running: FrameType | None = None
        self._line, self._tracing = 0, True
        self._rises = _GAUGES[self._figure](self._figure)

    def begin(self) -> None:
        # A stack is read up to the function that holds the region. Its lines are traced from now on.
        frames = [frame for frame, _ in walk_stack(sys._getframe())]
        holder = next(filter(self._own_frame, frames), None)
        self._outer = set(frames[frames.index(holder) + 1 :] if holder else frames)
        if holder:
            holder.f_trace = self._trace
        self._charge()
        threading.settrace(self._trace)
        sys.settrace(self._trace)

    def end(self) -> None:
        sys.settrace(None)
        threading.settrace(None)
        self._charge()
        self._tracing, self._outer, self._running = False, set(), None
        self._rises.close()

    def collect(self) -> Tally:
        if not self._costs:
            return Tally(())
        return Tally((), extra_profiles=(profile_of_places(self._figure, self._costs, self._root),))

    def close(self) -> None:
        pass

    def _trace(self, frame: FrameType, event: str, _argument: object) -> Any:
        if not (self._tracing and self._own_frame(frame)):
            return None
        self._charge()
        running = frame.f_back if event == "return" else frame
        while running and running not in self._outer and not self._own_frame(running):
            running = running.f_back
        # What follows the last such line of a thread is still that line's.
        if running and running not in self._outer:
            self._running, self._line = running, running.f_lineno
        return self._trace

    def _charge(self) -> None:
        if (rise := next(self._rises)) > 0 and self._running:
            self._costs[self._place()] += rise

    def _place(self) -> Place:
        place, frame = [], self._running
        while frame and frame not in self._outer:
            if own := self._own_frame(frame):
                place.append((own, self._line if frame is self._running else frame.f_lineno))
            frame = frame.f_back
        return tuple(reversed(place))
