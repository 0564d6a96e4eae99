"""`peak-memory` from tracemalloc, which sees Python's objects and numpy's arrays, but no other memory."""

import tracemalloc

from pytest_pmu.backends.process_figures import why_not_of_one_process
from pytest_pmu.events.event import Event
from pytest_pmu.model import Reading, Scope, Tally

_STOPPED = "it needs tracemalloc, which the test has stopped. Count it under valgrind."


class MemoryMeter:
    """It cannot share a run with a tracer, whose own objects it would count."""

    begin = end = staticmethod(lambda: None)

    def __init__(self, event: Event, scope: Scope) -> None:
        self._reading = Reading(event.name, unit=event.unit, backend="python")
        self._reason = why_not_of_one_process(scope, started_processes=False)
        self._ours, self._held = False, 0

    def prepare(self) -> None:
        self._ours = not tracemalloc.is_tracing()
        if self._ours:
            tracemalloc.start()
        else:
            self._held = tracemalloc.get_traced_memory()[0]
            tracemalloc.reset_peak()

    def collect(self) -> Tally:
        peak = max(0, tracemalloc.get_traced_memory()[1] - self._held)
        reason = self._reason if tracemalloc.is_tracing() else _STOPPED
        self.close()
        return Tally((self._reading._replace(value=None if reason else peak, reason=reason),))

    def close(self) -> None:
        if self._ours:
            tracemalloc.stop()
        self._ours, self._held = False, 0
