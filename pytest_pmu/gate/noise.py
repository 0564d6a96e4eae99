"""From rounds to one figure and its noise, and from several processes to a confirmed one."""

import math
import statistics
from collections.abc import Sequence

from pytest_pmu.events.extras import BLOCKED, default_tolerance
from pytest_pmu.model import Number, Reading

# A few rounds see only a part of the range that a count can take.
_RANGE_FACTOR = 2
_ENOUGH_ROUNDS = 8
NOISY_SPREAD = 0.001
_UNEVEN_SPREAD = 0.05
_STANDARD_ERRORS = 5
# What calibration and the caches of the interpreter leave, however steady the rounds are.
_RESOLUTION = {"instructions": 100, "branches": 25}
# A steady count is `cached` when the first run took this many times as much, and more than the floor.
_CACHED_RATIO = 5
_CACHED_FLOOR = 100
_CACHED_FLOOR_OF_INSTRUCTIONS = 20_000
_CACHE_HIT = 3000  # instructions
# Code that has never run pays up to about this many for the interpreter's own caches.
_COLD_START = 500_000
_WHOLE_SLEEP = 0.95


def has_wide_tolerance(reading: Reading) -> bool:
    """Whether it is one of the figures of `pmu_also`, named or not. Their tolerances are wide."""
    return reading.kind == "varying" and default_tolerance(reading.name) is not None


def _median(values: Sequence[Number]) -> Number:
    middle = statistics.median(values)
    return int(middle) if isinstance(values[0], int) and middle == int(middle) else middle


def _typical(readings: Sequence[Reading], values: Sequence[Number]) -> tuple[Reading, Number]:
    """The figure for some of the readings' values, and the reading nearest to it."""
    exact = readings[0].kind == "exact"  # disturbances mostly add to such a count
    figure = min(values) if exact or default_tolerance(readings[0].name) else _median(values)
    return _nearest(readings, figure), figure


def _nearest(readings: Sequence[Reading], figure: Number) -> Reading:
    return min(readings, key=lambda reading: abs((reading.value or 0) - figure))


def _without_undercounts(values: Sequence[Number], floor: int) -> list[Number]:
    """A contended hypervisor can lose counts, so a round or two far below others that agree are left out."""
    ordered = sorted(values)
    for low in (2, 1) if len(values) >= _ENOUGH_ROUNDS else (1,):
        if len(rest := ordered[low:]) > 1:
            least_gap = max(4 * (_median(rest) - rest[0]), 2 * NOISY_SPREAD * rest[0], floor)
            if rest[0] - ordered[low - 1] > least_gap:
                return rest
    return ordered


def _waiting_over_rounds(rounds: Sequence[Reading]) -> tuple[Reading, Number]:
    """The round to believe, and how much longer another one slept.

    A busy machine prolongs a wait for others. It shortens a wait for a deadline, which is in `raw`.
    """
    asked = sorted(each.raw or 0 for each in rounds)
    whole = (each for each in rounds if (each.raw or 0) >= _WHOLE_SLEEP * statistics.median_high(asked))
    least = min(whole, key=lambda each: each.value or 0)
    return least, asked[-1] - (least.raw or 0)


def is_uneven(values: Sequence[Number]) -> bool:
    """Whether the rounds of an exact count did different work, as with random input.

    Their minimum is then a matter of luck.
    """
    if len(values) < _ENOUGH_ROUNDS:
        return False
    trusted = _without_undercounts(values, 0)
    return _median(trusted) > (1 + _UNEVEN_SPREAD) * min(trusted)


def over_rounds(rounds: Sequence[Reading], first: Reading, *, gauge: bool) -> Reading:
    """One figure for the rounds. If any of them was not counted, neither is the figure."""
    if uncounted := next((reading for reading in rounds if reading.value is None), None):
        return uncounted
    values, floor, exact = [each.value or 0 for each in rounds], resolution(first), first.kind == "exact"
    trusted = _without_undercounts(values, floor) if exact else values
    if first.name == BLOCKED:
        nearest, spread = _waiting_over_rounds(rounds)
        figure = nearest.value or 0
    elif gauge and exact and is_uneven(values):
        figure = round(statistics.fmean(values))
        nearest = _nearest(rounds, figure)
        spread = math.ceil(_STANDARD_ERRORS * statistics.stdev(values) / math.sqrt(len(values)))
    else:
        nearest, figure = _typical(rounds, trusted)
        # With enough rounds, the high ones say nothing of how far the lowest can move.
        by_median = exact and len(values) >= _ENOUGH_ROUNDS
        spread = 2 * _RANGE_FACTOR * (_median(trusted) - min(trusted)) if by_median else noise_of(trusted)
    noise = None
    if gauge:
        # A back end may know of noise that rounds cannot show.
        noise = max(spread, nearest.noise or 0) + floor
        if len(values) == 1:
            noise = noise or None
    return nearest._replace(value=figure, rounds=tuple(values), first=first.value, noise=noise)


def only_round(reading: Reading) -> Reading:
    """The figure for a region that ran once."""
    value = reading.value
    return reading if value is None else reading._replace(rounds=(value,), first=value, noise=None)


def is_noisy(rounds: Sequence[Reading], spread: float) -> bool:
    """Whether an exact count varies by more than the share `spread`."""
    values = [reading.value for reading in rounds if reading.value is not None]
    if not values or rounds[0].kind != "exact":
        return False
    return max(values) - min(values) > max(spread * min(values), resolution(rounds[0]), 1)


def resolution(reading: Reading) -> int:
    return _RESOLUTION.get(reading.name.partition(":")[0], 0)


def noise_of(values: Sequence[Number]) -> Number:
    return _RANGE_FACTOR * (max(values) - min(values))


def looks_cached(reading: Reading, *, lazy_imports: bool) -> bool:
    """Whether warm-up erased the work. Set-up explains a fall, except one to the cost of a cache hit."""
    first, steady = reading.first, reading.value
    if reading.kind not in ("exact", "faults") or reading.incidental or first is None or steady is None:
        return False
    of_instructions = reading.name.startswith("instructions")
    is_set_up = lazy_imports or (of_instructions and first - steady < _COLD_START)
    if is_set_up and not (of_instructions and steady < _CACHE_HIT):
        return False
    few = reading.name in ("bytecodes", "python-calls") or reading.kind == "faults"
    return first > _CACHED_RATIO * steady and first - steady > (
        _CACHED_FLOOR if few else _CACHED_FLOOR_OF_INSTRUCTIONS
    )


def over_processes(readings: Sequence[Reading]) -> Reading:
    """One figure for the same region measured in several processes, the original first."""
    counted = [reading for reading in readings if reading.value is not None]
    if readings[0].value is None or len(counted) < 2:
        return readings[0]
    values = [reading.value or 0 for reading in counted]
    if all(each.kind == "exact" and is_uneven(each.rounds) for each in counted):
        figure: Number = round(statistics.fmean(values))  # the least of several means would hide a rise
        nearest = _nearest(counted, figure)
    else:
        nearest, figure = _typical(counted, values)
    if len(nearest.rounds) == 2:  # they may agree by chance, as with random input
        nearest = nearest._replace(noise=max(counted, key=lambda each: each.noise or 0).noise)
    return nearest._replace(value=figure, first=readings[0].first, drift=noise_of(values))
