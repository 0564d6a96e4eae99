"""What `Counters` counts of itself, found by measuring nothing in each way that it can be used."""

import sys
from collections.abc import Hashable
from itertools import pairwise
from time import monotonic
from types import FunctionType
from typing import TYPE_CHECKING

from pytest_pmu.counters.ledger import CALLER, Ledger
from pytest_pmu.counters.region import Costs, Edge, Region, snapshot_at
from pytest_pmu.model import Number

if TYPE_CHECKING:
    from pytest_pmu.counters.counters import Counters

_WARM_UPS = 10  # CPython 3.11 specialises a function after eight calls
_ROUNDS = 3
_MOST_ROUNDS = 500
_PATIENCE_S = 0.2  # for multiplexed events, each of which must be seen on a counter
_MOST_REMEMBERED = 256

_known: dict[Hashable, Costs] = {}


def _measure_nothing(counters: "Counters") -> list[Region]:
    regions = []
    with counters as counts:  # noqa: F841  Users store it, and so must this.
        pass
    regions.append(counters._region)
    with counters:
        counters.read()
    regions.append(counters._region)
    with counters:
        counters.stop()
        regions.append(counters._region)
        counters.start()
    regions.append(counters._region)
    counters.start()
    counters.stop()
    regions.append(counters._region)
    counters.start()
    counters.read()
    counters.read()
    counters.stop()
    regions.append(counters._region)
    return regions


def own_costs(counters: "Counters", ledger: Ledger, shape: Hashable) -> Costs:
    """Measured once a process for each `shape` of counters."""
    own = [blueprint for blueprint, place in ledger.entries if place == CALLER]
    events = ledger.layout.events
    # Measuring touches no new page, so faults have no cost to take out.
    wanted = {index for blueprint in own for index in blueprint.indexes if events[index].kind != "faults"}
    wanted |= {index for index, name in ledger.layout.usage.items() if name == "duration_time"}
    if not wanted:
        return {}
    key = (shape, len(own), len(ledger.entries), sys.gettrace() is None, sys.getprofile() is None)
    if key in _known:
        return _known[key]

    for _ in range(_WARM_UPS):
        _measure_nothing(counters)
    seen: dict[tuple[Edge, Edge], dict[int, list[Number]]] = {}
    deadline = monotonic() + _PATIENCE_S
    for _ in range(_MOST_ROUNDS):  # tests may have stopped the clock
        # A fresh copy of the code is one that the interpreter has not specialised, as a test's is not.
        for region in FunctionType(_measure_nothing.__code__.replace(), {})(counters):
            for first, second in pairwise(region):
                samples = seen.setdefault((first[0], second[0]), {index: [] for index in wanted})
                # Other threads' work in that moment is not the measurement's.
                ends = (snapshot_at(mark) for mark in (first, second))
                before, after = (end._replace(reads=end.reads[: len(own)], threads=None) for end in ends)
                for index, reading in enumerate(ledger.tally(before, after).readings):
                    if index in wanted and reading.value is not None and not reading.estimated:
                        samples[index].append(reading.value)
        fewest = min(len(values) for samples in seen.values() for values in samples.values())
        if fewest >= _ROUNDS or monotonic() > deadline:
            break
    costs = {
        edges: [min(samples.get(index) or [0]) for index in range(len(events))]
        for edges, samples in seen.items()
    }
    if fewest:
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        _known[key] = costs
    return costs
