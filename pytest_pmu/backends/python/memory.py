"""`peak-memory` from tracemalloc, which sees Python's objects and numpy's arrays, but no other memory."""

import tracemalloc

from pytest_pmu.backends.process_figures import why_not_of_one_process
from pytest_pmu.events.event import Event
from pytest_pmu.model import Reading, Scope, Tally

_IN_USE = "it needs tracemalloc to itself, and something else uses that. Count it under valgrind."


class MemoryMeter:
    """It cannot share a run with a tracer, whose own objects it would count."""

    begin = end = staticmethod(lambda: None)

    def __init__(self, event: Event, scope: Scope) -> None:
        self._reading = Reading(event.name, unit=event.unit, backend="python")
        self._reason = why_not_of_one_process(scope, started_processes=False)
        self._ours = False

    def prepare(self) -> None:
        self._ours = not tracemalloc.is_tracing()
        if self._ours:
            tracemalloc.start()

    def collect(self) -> Tally:
        peak = tracemalloc.get_traced_memory()[1]
        reason = self._reason if self._ours and tracemalloc.is_tracing() else _IN_USE
        self.close()
        return Tally((self._reading._replace(value=None if reason else peak, reason=reason),))

    def close(self) -> None:
        if self._ours:
            tracemalloc.stop()
        self._ours = False
