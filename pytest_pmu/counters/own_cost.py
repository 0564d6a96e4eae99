"""The cost that `Counters` adds to a span, found by measuring empty spans."""

from collections.abc import Callable, Hashable
from itertools import pairwise

from pytest_pmu.counters.decoder import CounterDecoder
from pytest_pmu.counters.group import CALLER
from pytest_pmu.counters.marks import Costs, Edge, Marks, snapshot_at
from pytest_pmu.model import Number
from pytest_pmu.unpatched import sys, time

_WARM_UPS = 10  # CPython 3.11 specialises a function after eight calls
_ROUNDS = 3
_MOST_ROUNDS = 500
_TIME_LIMIT_S = 0.2  # for multiplexed events, each of which must be seen on a counter
_MOST_REMEMBERED = 256

_known: dict[Hashable, Costs] = {}


def own_costs(empty_spans: Callable[[], list[Marks]], decoder: CounterDecoder, shape: Hashable) -> Costs:
    """The least that each event counts in `empty_spans`. Measured once a process for each `shape`."""
    own = [template for template, place in decoder.entries if place == CALLER]
    events = decoder.layout.events
    # Measuring touches no new page, so faults have no cost to take out.
    wanted = {index for template in own for index in template.indexes if events[index].kind != "faults"}
    wanted |= {index for index, name in decoder.layout.usage.items() if name == "duration_time"}
    if not wanted:
        return {}
    key = (shape, len(own), len(decoder.entries), sys.gettrace() is None, sys.getprofile() is None)
    if key in _known:
        return _known[key]

    for _ in range(_WARM_UPS):
        empty_spans()
    seen: dict[tuple[Edge, Edge], dict[int, list[Number]]] = {}
    deadline = time.monotonic() + _TIME_LIMIT_S
    for _ in range(_MOST_ROUNDS):  # tests may have stopped the clock
        for marks in empty_spans():
            for first, second in pairwise(marks):
                samples = seen.setdefault((first[0], second[0]), {index: [] for index in wanted})
                # Other threads' work in that moment is not the measurement's.
                ends = (snapshot_at(mark) for mark in (first, second))
                before, after = (end._replace(reads=end.reads[: len(own)]) for end in ends)
                for index, reading in enumerate(decoder.tally(before, after).readings):
                    if index in wanted and reading.value is not None and not reading.estimated:
                        samples[index].append(reading.value)
        fewest = min(len(values) for samples in seen.values() for values in samples.values())
        if fewest >= _ROUNDS or time.monotonic() > deadline:
            break
    costs = {
        edges: {events[index].name: min(values, default=0) for index, values in samples.items()}
        for edges, samples in seen.items()
    }
    if fewest:
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        _known[key] = costs
    return costs
