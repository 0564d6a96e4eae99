"""`cpu-time`, `wall-time` and `peak-rss` of a span, with all threads and descendants."""

from collections.abc import Sequence
from pathlib import Path

from pytest_pmu.backends.native import clocks
from pytest_pmu.backends.native.memory import Growth, PeakWatch
from pytest_pmu.events.event import Event
from pytest_pmu.events.extras import CPU_TIME, NATIVE, RETAINED, RSS, WALL_TIME
from pytest_pmu.model import Reading, Tally
from pytest_pmu.unpatched import time

_UNSEEN_OF_A_CHILD = 16_000_000  # bytes: what one can take between two looks at it, and end
_NEEDS_REPEATS = (
    "it needs at least three runs of the region. Allow repeats, and put the check in the marker, as a bound."
)


class NativeMeter:
    def __init__(self, events: Sequence[Event], folder: Path | None) -> None:
        self._events, self._folder = events, folder
        self._wants_memory = any(event.generic == RSS for event in events)

    def prepare(self) -> None:
        self._watch = PeakWatch(self._folder) if self._wants_memory else None
        self._of_descendants = clocks.cpu_of_descendants()
        self._waits, self._asleep = clocks.waits(), clocks.wall_time() - time.thread_time_ns()

    def begin(self) -> None:
        self._began = time.process_time_ns(), time.thread_time_ns()

    def end(self) -> None:
        self._ended = time.thread_time_ns(), time.process_time_ns()

    def collect(self) -> Tally:
        asleep = 0
        if clocks.waits() != self._waits:  # or else any time that is left over was taken by a hypervisor
            asleep = max(0, clocks.wall_time() - time.thread_time_ns() - self._asleep)
        # The time of a descendant's ended children is rounded down to a tick, so the sum can fall.
        of_descendants = max(0, clocks.cpu_of_descendants() - self._of_descendants)
        growth = self._watch.end() if self._watch else Growth(0, 0, has_descendants=False)
        values = {
            CPU_TIME: self._ended[1] - self._began[0] + of_descendants,
            WALL_TIME: self._ended[0] - self._began[1] + asleep,
            RSS: growth.peak,
        }
        readings = []
        for event in self._events:
            reason = _NEEDS_REPEATS if event.generic == RETAINED else None
            noise = _UNSEEN_OF_A_CHILD if event.generic == RSS and growth.has_descendants else None
            value = values.get(event.generic)
            readings.append(Reading(event.name, value, reason, "varying", event.unit, NATIVE, noise=noise))
        return Tally(tuple(readings), retained=growth.kept)

    def close(self) -> None:
        pass
