"""What is particular to the rows of the figures of `pmu_also`."""

from dataclasses import replace

from pytest_pmu.events.extras import BLOCKED, COLLECTOR_OFF, ESTIMATE, PEAK, WORK, is_native
from pytest_pmu.events.names import identity, wrapped_name
from pytest_pmu.model import Measurement, Number, Reading, Row

_Figure = tuple[Measurement, Reading]

_WORST_LOAD = 10  # how many times as long a busy machine can make a wait
_NEGLIGIBLE = 0.05


def taken_alike(before: Reading, after: Reading) -> tuple[Reading, Reading]:
    """The parts of the two readings that can be compared."""
    if wrapped_name(after.name)[1] == BLOCKED and before.value is not None and after.value is not None:
        if before.raw is None or after.raw is None:
            return before._replace(noise=(before.noise or 0) + (_WORST_LOAD - 1) * before.value), after
        # What the code asked to wait does not depend on the machine.
        return before._replace(value=before.raw, drift=None), after._replace(value=after.raw, drift=None)
    if after.name == PEAK and before.encoding != after.encoding:  # one had no run with the collector on
        return _without_collector(before), _without_collector(after)
    return before, after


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
        return replace(row, verdict="unchanged")
    if after.extra and included * rise > 0 and abs(rise) - abs(included) <= max(allowance, noise):
        return replace(row, verdict=None)  # the figure that it includes says it all
    from pytest_pmu.profiles.diff import extra_culprits

    # A figure that includes another has a profile of the rest, if the rest is of any size.
    cheaper = 0 if _included_in(before, now) else int(min(before.value, after.value))
    floor = cheaper if cheaper > _NEGLIGIBLE * abs(rise) else 0
    found = extra_culprits(after.name, was.profiles, now.profiles, floor, rising=rise > 0)
    if is_native(after.name) and not after.name.startswith("import("):
        found = tuple(replace(each, sampled=each.event == after.name) for each in found)
    return replace(row, culprits=found)


def _included_in(reading: Reading, measurement: Measurement) -> str | None:
    """The name of the figure that this one includes."""
    if reading.name == ESTIMATE:
        return next((name for name in measurement.values if identity(name) == WORK[0]), None)
    wrapper, source = wrapped_name(reading.name)
    return source if wrapper and not is_native(source) else None


def _change_of_included(was: Measurement, before: Reading, now: Measurement) -> Number:
    """How much of the change follows from that of a figure which this one includes."""
    source = _included_in(before, now) or ""
    earlier, later = was.values.get(source), now.values.get(source)
    if earlier is None or later is None:
        return 0
    if before.name == ESTIMATE:
        return (before.value or 0) * (later / max(earlier, 1) - 1)
    return later - earlier
