"""The verdict on a figure of `pmu_also`. Each has causes beside the code, which must not turn it red."""

from dataclasses import replace
from math import inf

from pytest_pmu.events.extras import (
    BLOCKED,
    COLLECTOR_OFF,
    ESTIMATE,
    EXPLICIT_COLLECTION,
    GC,
    NOISE_OF_A_WAIT,
    PEAK,
    WORK,
)
from pytest_pmu.events.names import identity, wrapped_name
from pytest_pmu.gate.tolerance import Tolerance
from pytest_pmu.gate.verdict import Figure, bare_row, obstacle, verdict_on
from pytest_pmu.model import Measurement, Note, Number, Reading, Row

_OTHER_PREDECESSORS = (
    "what ran before the test differs from the baseline's run, and that can move it. "
    "It is gated when the same tests run in the same order"
)
_WAITS_FOR_OTHERS = (
    "the code sleeps and syncs no more than it did. It waited longer for a disk or another program, "
    "as a busy machine can cause"
)
_WORST_LOAD = 10
_MAY_BE_LOAD = f"a busy machine can change a wait by a factor of up to {_WORST_LOAD}"
# A busy machine can take all of so short a sleep, if it stops the thread until after the deadline.
_SHORT_SLEEP = 1_000_000
_LARGER_HEAP = "the code calls gc.collect() as it did, and the process holds more objects for that to visit"
_MORE_MISSES = Note(
    "unconfirmed-rise",
    "instructions fell, but estimated-cycles rose: cache misses may have made the test slower. "
    "The estimate is too rough to fail on this, so time the change.",
)
_CLEAR_FALL = 0.1
_NEGLIGIBLE = 0.05
_ONE_CLOCK_READING = "the test runs only once, and one reading of a clock proves nothing"


def coarse_row(old: Figure, new: Figure, tolerance: Tolerance) -> Row | None:
    """None where the figure is a named one that is not comparable, which is judged like any other."""
    if new[1].name == PEAK and old[1].encoding != new[1].encoding:
        old, new = _without_collector(old), _without_collector(new)
    (was, before), (now, after) = old, new
    reason = after.reason or obstacle(old, new)
    if after.name == PEAK and before.encoding != after.encoding:
        reason = "for peak-memory, only one side had time for a run with the garbage collector on"
    reason = reason or ("only one side ran more than once" if was.cold != now.cold else None)
    if reason or before.value is None or after.value is None:
        ungated = replace(bare_row(now, after, None, after.value, None), reason=reason or "")
        return ungated if after.extra else None
    # Today's own noise is left out, since work that comes only now and then would excuse itself.
    allowance, noise, scale = tolerance.allowance(before.value), before.noise or 0, abs(before.value)
    direction = -1 if tolerance.guards_fall else 1
    rise = after.value - before.value
    verdict = verdict_on(direction * rise, allowance, noise, noise + (after.noise or 0))
    row = replace(
        bare_row(now, after, before.value, after.value, verdict),
        tolerance=tolerance.text,
        allowed=direction * allowance / scale if scale else None,
        noise=noise / scale if noise and scale else None,
    )
    explained = _explained(was, before, now)
    if verdict == "unchanged" or (after.extra and verdict == "inconclusive"):
        if after.extra and after.name == ESTIMATE and rise > noise and explained < -_CLEAR_FALL * scale:
            return replace(row, verdict=None, notes=(_MORE_MISSES,))
        return replace(row, verdict="unchanged")
    if after.extra and explained * rise > 0 and abs(rise) - abs(explained) <= max(allowance, noise):
        return replace(row, verdict=None)  # the figure that it includes says it all
    doubt = _doubt(old, new, allowance)
    if doubt and verdict == "improved":
        return replace(row, verdict=None if after.extra else "unchanged")
    if doubt:
        note = Note("unconfirmed-rise", f"the rise in {after.name} fails nothing: {doubt}")
        row = replace(row, verdict=None if after.extra else "inconclusive", notes=(note,))
    from pytest_pmu.profiles.diff import extra_culprits

    # A figure that includes another has a profile of the rest, if the rest is of any size.
    cheaper = 0 if _source_of(before, now) else int(min(before.value, after.value))
    floor = cheaper if cheaper > _NEGLIGIBLE * abs(rise) else 0
    found = extra_culprits(after.name, was.profiles, now.profiles, floor, rising=rise > 0)
    return replace(row, culprits=found)


def _without_collector(figure: Figure) -> Figure:
    """The peak of the rounds alone, since a long test has no time for a run with the collector on."""
    measurement, peak = figure
    if peak.raw is None or peak.encoding == COLLECTOR_OFF:
        return figure
    return measurement, peak._replace(value=peak.raw, encoding=COLLECTOR_OFF)


def _source_of(reading: Reading, measurement: Measurement) -> str | None:
    """The name of the figure that this one includes."""
    if reading.name == ESTIMATE:
        return next((name for name in measurement.values if identity(name) == WORK[0]), None)
    wrapper, source = wrapped_name(reading.name)
    return source if wrapper else None


def _explained(was: Measurement, before: Reading, now: Measurement) -> Number:
    """How much of the change follows from that of a figure which this one includes."""
    source = _source_of(before, now) or ""
    earlier, later = was.values.get(source), now.values.get(source)
    if earlier is None or later is None:
        return 0
    return (before.value or 0) * (later / max(earlier, 1) - 1) if before.name == ESTIMATE else later - earlier


def _doubt(old: Figure, new: Figure, allowance: float) -> str | None:
    """Why the change may have another cause than the code."""
    (was, before), (now, after) = old, new
    wrapper, source = wrapped_name(after.name)
    # An earlier test may have filled a cache, moved a counter, or left objects for the collector.
    if was.preceded_by != now.preceded_by and (
        wrapper == "first" or now.cold or ((wrapper or source == GC) and not _was_edited(was, now))
    ):
        return _OTHER_PREDECESSORS
    if source == GC and _collects(was) and _collects(now) and not _was_edited(was, now):
        return _LARGER_HEAP
    if source != BLOCKED:
        return None
    less, more = sorted((before, after), key=lambda reading: reading.value or 0)
    edited = _was_edited(was, now)
    beyond_load = (more.value or 0) > _WORST_LOAD * max(less.value or 0, 0 if edited else _SHORT_SLEEP)
    if less.raw is None or more.raw is None:  # the back end cannot tell what was waited for
        if now.cold or wrapper:
            return _ONE_CLOCK_READING
        return None if beyond_load else _MAY_BE_LOAD
    if more.raw - less.raw <= allowance:
        waits = 1 + was.values.get("syscalls", inf)  # any call may be one
        is_new = beyond_load and (more.value or 0) > waits * NOISE_OF_A_WAIT and not (now.cold or wrapper)
        return None if is_new and edited else _WAITS_FOR_OTHERS
    # A loop that sleeps until something else is done sleeps longer on a busy machine.
    return None if beyond_load or edited else _MAY_BE_LOAD


def _collects(measurement: Measurement) -> bool:
    return any(note.code == EXPLICIT_COLLECTION.code for note in measurement.notes)


def _was_edited(was: Measurement, now: Measurement) -> bool:
    from pytest_pmu.profiles.diff import any_edited

    return any_edited(was.profiles, now.profiles)
