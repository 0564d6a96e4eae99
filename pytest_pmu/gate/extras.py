"""What is particular to the rows of the figures of `pmu_also`."""

from dataclasses import replace
from math import inf

from pytest_pmu.events.extras import BLOCKED, COLLECTOR_OFF, ESTIMATE, NOISE_OF_A_WAIT, PEAK, WORK
from pytest_pmu.events.names import identity, wrapped_name
from pytest_pmu.model import Measurement, Note, Number, Reading, Row

_Figure = tuple[Measurement, Reading]

_WORST_LOAD = 10
_CLEAR_FALL = 0.1
_NEGLIGIBLE = 0.05
_MAY_BE_LOAD = Note(
    "unconfirmed-rise",
    f"the rise in {BLOCKED} fails nothing: a busy machine can make a wait for a disk or another program "
    f"up to {_WORST_LOAD} times as long",
)
_MORE_MISSES = Note(
    "unconfirmed-rise",
    "instructions fell, but estimated-cycles rose: cache misses may have made the test slower. "
    "The estimate is too rough to fail on this, so time the change.",
)


def peaks_taken_alike(before: Reading, after: Reading) -> tuple[Reading, Reading]:
    """Those of the rounds alone, if one side had no time for a run with the collector on."""
    if after.name != PEAK or before.encoding == after.encoding:
        return before, after
    return _without_collector(before), _without_collector(after)


def _without_collector(peak: Reading) -> Reading:
    if peak.raw is None or peak.encoding == COLLECTOR_OFF:
        return peak
    return peak._replace(value=peak.raw, encoding=COLLECTOR_OFF)


def explained(row: Row, old: _Figure, new: _Figure, allowance: float, noise: float) -> Row:
    """The row with its culprits, or without a verdict if the change is not this figure's to report."""
    (was, before), (now, after) = old, new
    assert before.value is not None and after.value is not None
    rise, included = after.value - before.value, _change_of_included(was, before, now)
    if row.verdict == "unchanged" or (after.extra and row.verdict == "inconclusive"):
        if after.extra and after.name == ESTIMATE and rise > noise and included < -_CLEAR_FALL * before.value:
            return replace(row, verdict=None, notes=(_MORE_MISSES,))
        return replace(row, verdict="unchanged")
    if after.extra and included * rise > 0 and abs(rise) - abs(included) <= max(allowance, noise):
        return replace(row, verdict=None)  # the figure that it includes says it all
    if wrapped_name(after.name)[1] == BLOCKED and _is_within_load(was, before, after, allowance):
        if row.verdict == "improved":
            return replace(row, verdict="unchanged")
        row = replace(row, verdict=None if after.extra else "inconclusive", notes=(_MAY_BE_LOAD,))
    from pytest_pmu.profiles.diff import extra_culprits

    # A figure that includes another has a profile of the rest, if the rest is of any size.
    cheaper = 0 if _included_in(before, now) else int(min(before.value, after.value))
    floor = cheaper if cheaper > _NEGLIGIBLE * abs(rise) else 0
    found = extra_culprits(after.name, was.profiles, now.profiles, floor, rising=rise > 0)
    return replace(row, culprits=found)


def _included_in(reading: Reading, measurement: Measurement) -> str | None:
    """The name of the figure that this one includes."""
    if reading.name == ESTIMATE:
        return next((name for name in measurement.values if identity(name) == WORK[0]), None)
    wrapper, source = wrapped_name(reading.name)
    return source if wrapper else None


def _change_of_included(was: Measurement, before: Reading, now: Measurement) -> Number:
    """How much of the change follows from that of a figure which this one includes."""
    source = _included_in(before, now) or ""
    earlier, later = was.values.get(source), now.values.get(source)
    if earlier is None or later is None:
        return 0
    if before.name == ESTIMATE:
        return (before.value or 0) * (later / max(earlier, 1) - 1)
    return later - earlier


def _is_within_load(was: Measurement, before: Reading, after: Reading, allowance: float) -> bool:
    """Whether the machine can explain a change in waiting. `raw` is the part that the code asked for."""
    less, more = sorted((before, after), key=lambda reading: reading.value or 0)
    limit: float = _WORST_LOAD * (less.value or 0)
    if less.raw is not None and more.raw is not None:
        if more.raw - less.raw > allowance:
            return False
        limit = max(limit, NOISE_OF_A_WAIT * (1 + was.values.get("syscalls", inf)))  # any call may wait
    return (more.value or 0) <= limit
