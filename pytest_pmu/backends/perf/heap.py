"""`peak-memory` and `allocated-bytes`, from the counts that our allocator keeps."""

from collections.abc import Sequence

from pytest_pmu.backends.allocator import NO_ALLOCATOR
from pytest_pmu.backends.process_figures import why_not_of_one_process
from pytest_pmu.backends.protocol import Meter
from pytest_pmu.events.event import Event
from pytest_pmu.events.extras import PEAK
from pytest_pmu.model import Reading, Scope, Tally
from pytest_pmu.native.allocator import HeapCounts, heap_counts


class HeapMeter:
    """Adds the readings of `events` to those of a `ProcessMeter`, which knows if processes were started."""

    def __init__(self, meter: Meter, events: Sequence[Event], scope: Scope) -> None:
        self._meter, self._events, self._scope = meter, events, scope
        self._heap = heap_counts() or HeapCounts()

    def prepare(self) -> None:
        self._meter.prepare()
        self.begin, self.end = self._meter.begin, self._meter.end
        self._asked = self._heap.bytes
        self._heap.peak = self._live = self._heap.live

    def collect(self) -> Tally:
        peak, retained, asked = self._heap.peak, self._heap.live, self._heap.bytes
        tally = self._meter.collect()
        reason = (
            why_not_of_one_process(self._scope, tally.started_processes) if heap_counts() else NO_ALLOCATOR
        )
        readings = (
            Reading(
                event.name,
                None if reason else peak - self._live if event.generic == PEAK else asked - self._asked,
                reason,
                unit=event.unit,
                backend="perf",
            )
            for event in self._events
        )
        return tally._replace(readings=(*tally.readings, *readings), retained=retained - self._live)

    def close(self) -> None:
        self._meter.close()
