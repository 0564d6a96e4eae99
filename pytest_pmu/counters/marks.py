"""What `Counters` reads at the ends of a span. It is turned into figures only when somebody asks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from pytest_pmu.counters.decoder import CounterDecoder, Snapshot
from pytest_pmu.counters.own_cost_note import without_own_cost
from pytest_pmu.counters.thread_rows import thread_rows
from pytest_pmu.errors import NotCounted
from pytest_pmu.metrics.request import Request
from pytest_pmu.model import Number, Reading, Tally, ThreadRow

Edge = Literal["with", "call", "read"]
"""How a mark was made: by a `with` statement, by `start` or `stop`, or by `read`. Each has its own cost."""

Mark = tuple[Edge, Snapshot | bytes]
"""The counters at one moment. Bytes are the read of a meter's only group."""

Marks = list[Mark]
"""A mark at each end of a span, and one for each `read` between. Empty while the span runs."""

Costs = Mapping[tuple[Edge, Edge], Mapping[str, Number]]
"""What each event counts between two marks with nothing between them."""

_UNFINISHED = "the region is still running. Look at its counts after it ends, or call read() for those so far"


def snapshot_at(mark: Mark) -> Snapshot:
    return mark[1] if isinstance(mark[1], Snapshot) else Snapshot([mark[1]])


@dataclass(slots=True)
class MarkDecoder:
    """Turns marks into readings, metrics and rows for threads, even after the counters are closed."""

    decoder: CounterDecoder
    request: Request
    caller: int
    """The id of the thread that opened the counters, and so bears the cost of measuring."""
    only_thread: tuple[int, str] | None
    """The id and name for the one row, if the totals are a single thread's."""
    costs: Costs = field(default_factory=dict)

    def tally(self, marks: Marks) -> Tally:
        return without_own_cost(self._raw_tally(marks), self._own_cost(marks))

    def readings(self, marks: Marks) -> tuple[Reading, ...]:
        readings = self.tally(marks).readings
        if not self.request.metrics:
            return readings
        by_name = {reading.name: reading for reading in readings}
        return (*readings, *(metric.reading(by_name) for metric in self.request.metrics))

    def threads(self, marks: Marks) -> list[ThreadRow]:
        totals, costs = self._raw_tally(marks).readings, self._own_cost(marks)
        before, after = snapshot_at(marks[0]).threads, snapshot_at(marks[-1]).threads
        rows = thread_rows(self.decoder.layout, before, after, totals) if before and after else []
        if self.only_thread:
            values = {r.name: r.value for r in totals if r.value is not None and not r.system_wide}
            rows = [ThreadRow(*self.only_thread, values)]
        return [_row_without(row, costs) if row.tid == self.caller else row for row in rows]

    def _raw_tally(self, marks: Marks) -> Tally:
        if not marks:
            raise NotCounted(", ".join(event.name for event in self.decoder.layout.events), _UNFINISHED)
        return self.decoder.tally(snapshot_at(marks[0]), snapshot_at(marks[-1]))

    def _own_cost(self, marks: Marks) -> dict[str, Number]:
        total: dict[str, Number] = {}
        for first, second in pairwise(marks) if self.costs else ():
            for name, cost in self.costs[first[0], second[0]].items():
                total[name] = total.get(name, 0) + cost
        return total


def _row_without(row: ThreadRow, costs: Mapping[str, Number]) -> ThreadRow:
    values = {name: max(0, value - costs.get(name, 0)) for name, value in row.values.items()}
    return replace(row, values=values)
