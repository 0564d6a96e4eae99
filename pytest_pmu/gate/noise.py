"""From rounds to one figure and its noise, and from several processes to a confirmed one."""

import statistics
from collections.abc import Sequence

from pytest_pmu.model import Number, Reading

# A few rounds see only a part of the range that a count can take.
_RANGE_FACTOR = 2
_ENOUGH_ROUNDS = 8
_NOISY_SPREAD = 0.001
# What calibration and the caches of the interpreter leave, however steady the rounds are.
_RESOLUTION = {"instructions": 100, "branches": 25}
# A steady count is `cached` when the first run took this many times as much, and more than the floor.
_CACHED_RATIO = 5
_CACHED_FLOOR = 100
_CACHED_FLOOR_OF_INSTRUCTIONS = 20_000
# Processes that agree this many times better than the rise is large need no further one.
_CLEAR_MARGIN = 20


def _median(values: Sequence[Number]) -> Number:
    middle = statistics.median(values)
    return int(middle) if isinstance(values[0], int) and middle == int(middle) else middle


def _typical(readings: Sequence[Reading]) -> tuple[Reading, Number, list[Number]]:
    """The reading nearest to the figure, the figure, and all values."""
    values = [reading.value for reading in readings if reading.value is not None]
    # Disturbances only add to an exact count; an estimate errs either way.
    exact = readings[0].kind == "exact" and not any(reading.estimated for reading in readings)
    figure = min(values) if exact else _median(values)
    return min(readings, key=lambda reading: abs((reading.value or 0) - figure)), figure, values


def over_rounds(rounds: Sequence[Reading], first: Reading, *, gauge: bool) -> Reading:
    """One figure for the rounds. If any of them was not counted, neither is the figure."""
    if uncounted := next((reading for reading in rounds if reading.value is None), None):
        return uncounted
    nearest, figure, values = _typical(rounds)
    noise = None
    if gauge:
        floor = _resolution(nearest)
        spread = _noise_of_minimum(values) if nearest.kind == "exact" else noise_of(values)
        # A back end may know of noise that the rounds cannot show.
        noise = max(spread, nearest.noise or 0) + floor
        if len(values) == 1:
            noise = noise or None
    return nearest._replace(value=figure, rounds=tuple(values), first=first.value, noise=noise)


def only_round(reading: Reading) -> Reading:
    """The figure for a region that ran once."""
    value = reading.value
    return reading if value is None else reading._replace(rounds=(value,), first=value, noise=None)


def is_noisy(rounds: Sequence[Reading]) -> bool:
    """Whether an exact count varies enough for further rounds to be worth their time."""
    values = [reading.value for reading in rounds if reading.value is not None]
    if not values or rounds[0].kind != "exact":
        return False
    return max(values) - min(values) > max(_NOISY_SPREAD * min(values), _resolution(rounds[0]), 1)


def _resolution(reading: Reading) -> int:
    return _RESOLUTION.get(reading.name.partition(":")[0], 0)


def _noise_of_minimum(values: Sequence[Number]) -> Number:
    """With enough rounds, the high ones say nothing of how far the lowest can move."""
    if len(values) < _ENOUGH_ROUNDS:
        return noise_of(values)
    return 2 * _RANGE_FACTOR * (_median(values) - min(values))


def noise_of(values: Sequence[Number]) -> Number:
    return _RANGE_FACTOR * (max(values) - min(values))


def looks_cached(reading: Reading) -> bool:
    if (
        reading.kind not in ("exact", "faults")
        or reading.incidental
        or reading.first is None
        or reading.value is None
    ):
        return False
    few = reading.name in ("bytecodes", "python-calls") or reading.kind == "faults"
    floor = _CACHED_FLOOR if few else _CACHED_FLOOR_OF_INSTRUCTIONS
    return reading.first > _CACHED_RATIO * reading.value and reading.first - reading.value > floor


def over_processes(readings: Sequence[Reading]) -> Reading:
    """One figure for the same region measured in several processes, the original first."""
    counted = [reading for reading in readings if reading.value is not None]
    if readings[0].value is None or len(counted) < 2:
        return readings[0]
    nearest, figure, values = _typical(counted)
    return nearest._replace(value=figure, first=readings[0].first, drift=noise_of(values))


def is_clear(base: Number, confirmed: Reading) -> bool:
    """Whether a change is so far beyond the spread between processes that no more are needed."""
    if confirmed.value is None or confirmed.drift is None:
        return True
    return abs(confirmed.value - base) > _CLEAR_MARGIN * confirmed.drift / _RANGE_FACTOR
