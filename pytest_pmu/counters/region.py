"""What `Counters` saw of one region, turned into figures only when somebody asks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from pytest_pmu.counters.ledger import Ledger, Snapshot
from pytest_pmu.counters.own_cost_note import own_cost_notes
from pytest_pmu.errors import NotCounted
from pytest_pmu.metrics.request import Request
from pytest_pmu.model import Number, Reading, Tally, ThreadRow

Edge = Literal["with", "call", "read"]
"""How a mark was made: by a `with` statement, by `start` or `stop`, or by `read`. Each has its own cost."""

Mark = tuple[Edge, Snapshot | bytes]
"""Bytes are the read of a meter's sole group."""

Region = list[Mark]
"""A mark at each end and one for each `read` between; empty while the region runs."""

Costs = Mapping[tuple[Edge, Edge], Sequence[Number]]
"""What each event counts between two marks with nothing between them."""

_UNFINISHED = "the region is still running. Look at its counts after it ends, or call read() for those so far"


def snapshot_at(mark: Mark) -> Snapshot:
    return mark[1] if isinstance(mark[1], Snapshot) else Snapshot([mark[1]])


@dataclass(slots=True)
class Accounts:
    """It outlives the counters' descriptors."""

    ledger: Ledger
    request: Request
    costs: Costs = field(default_factory=dict)

    def tally(self, region: Region) -> Tally:
        if not region:
            raise NotCounted(", ".join(event.name for event in self.ledger.layout.events), _UNFINISHED)
        before, after = snapshot_at(region[0]), snapshot_at(region[-1])
        tally = self.ledger.tally(before, after)
        if not self.costs:
            return tally
        parts = [self.costs[first[0], second[0]] for first, second in pairwise(region)]
        costs = [sum(column) for column in zip(*parts, strict=True)]
        readings = tuple(map(_without, tally.readings, costs))
        by_name = {reading.name: cost for reading, cost in zip(readings, costs, strict=True)}
        threads = tuple(
            _row_without(row, by_name) if row.tid == self.ledger.caller else row for row in tally.threads
        )
        return Tally(readings, tally.notes + own_cost_notes(readings, by_name), threads)

    def readings(self, region: Region) -> tuple[Reading, ...]:
        readings = self.tally(region).readings
        if not self.request.metrics:
            return readings
        by_name = {reading.name: reading for reading in readings}
        return (*readings, *(metric.reading(by_name) for metric in self.request.metrics))

    def threads(self, region: Region) -> tuple[ThreadRow, ...]:
        return self.tally(region).threads


def _without(reading: Reading, cost: Number) -> Reading:
    if reading.value is None or not cost:
        return reading
    return reading._replace(value=max(0, reading.value - cost))


def _row_without(row: ThreadRow, costs: Mapping[str, Number]) -> ThreadRow:
    return replace(row, values={name: max(0, value - costs[name]) for name, value in row.values.items()})
