"""The verdict on one figure that both sides have: what is comparable, its noise, and its tolerance."""

from dataclasses import replace

from pytest_pmu.events.extras import BLOCKED, NATIVE
from pytest_pmu.events.names import wrapped_name
from pytest_pmu.gate import extras
from pytest_pmu.gate.noise import has_wide_tolerance, resolution
from pytest_pmu.gate.tolerance import Tolerance
from pytest_pmu.model import OPTIONAL_CONDITIONS, Culprit, Measurement, Note, Number, Reading, Row, Verdict

Figure = tuple[Measurement, Reading]

# However noisy an exact count is, a rise of this share fails, if it is also more than this amount.
_LARGE_SHARE, _LARGE_AMOUNT = 0.6, 1000

_ONLY_FIRST_RUNS = Note(
    "not-compared",
    "it ran only once, so first runs were compared, and not the baseline's steady figure. "
    "Let it run again, or record the baseline again.",
)
_VARIES = Note(
    "varies",
    "the count differs much between runs of the same code. The usual causes are threads that race, and "
    "random input, as from secrets, uuid4() or default_rng(): give that a seed, or use fixed data.",
)
_VARYING_SHARE = 0.05
_AFTER_OTHER_TESTS = "the release that recorded the baseline took first runs after other tests, and not alone"


def bare_row(
    measurement: Measurement,
    reading: Reading,
    base: Number | None,
    new: Number | None,
    verdict: Verdict | None,
) -> Row:
    return Row(
        measurement.test,
        measurement.region,
        NATIVE if reading.backend == NATIVE else measurement.backend,
        reading.name,
        base,
        new,
        verdict,
        reading.unit,
        extra=reading.extra,
    )


def judged_row(old: Figure, new: Figure, tolerance: Tolerance | None) -> Row:
    """The baseline's figure has a value."""
    (was, before), (now, after) = old, new
    before, after = extras.taken_alike(before, after)
    if after.value is None:
        row = bare_row(now, after, before.value, None, "regressed" if tolerance else None)
        return replace(row, reason=f"no longer measurable: {after.reason}")
    if reason := _obstacle((was, before), (now, after)):
        return _not_comparable(bare_row(now, after, before.value, after.value, None), reason, tolerance)
    notes = []
    if was.cold != now.cold and before.first is not None and after.first is not None:
        before, after = (each._replace(value=each.first, drift=None) for each in (before, after))
        if now.cold:
            notes.append(_ONLY_FIRST_RUNS)
    assert before.value is not None and after.value is not None
    row = bare_row(now, after, before.value, after.value, None)
    scale, noise = abs(before.value), _noise((was, before), (now, after))
    if scale and (before.noise, after.noise, after.drift) != (None, None, None):
        row = replace(row, noise=noise / scale)
    if tolerance is None:
        return row
    allowance = tolerance.allowance(before.value)
    direction = -1 if tolerance.guards_fall else 1
    verdict = _verdict(direction * (after.value - before.value), allowance, noise, before, after)
    if verdict != "unchanged" and was.preceded_by and (was.cold or wrapped_name(after.name)[0] == "first"):
        return _not_comparable(row, _AFTER_OTHER_TESTS, tolerance)
    if after.kind == "exact" and noise > max(_VARYING_SHARE * scale, _LARGE_AMOUNT):
        notes.append(_VARIES)
    row = replace(row, verdict=verdict, tolerance=tolerance.text, notes=tuple(notes))
    if scale:
        row = replace(row, allowed=direction * allowance / scale)
    if has_wide_tolerance(after):
        return extras.explained(row, (was, before), (now, after), allowance, noise)
    return replace(row, culprits=_culprits(was, now, after, verdict))


def _not_comparable(row: Row, reason: str, tolerance: Tolerance | None) -> Row:
    if tolerance is None:
        return replace(row, base=None, reason=reason)
    if row.extra:  # a named figure usually fails for the same reason, and one row is enough to say it
        return replace(row, base=None, notes=(Note("not-compared", f"{row.name}: {reason}"),))
    return replace(row, verdict="not-comparable", reason=reason)


def _noise(old: Figure, new: Figure) -> Number:
    (was, before), (now, after) = old, new
    if has_wide_tolerance(after):
        # Without today's rounds, or new work that comes only now and then would excuse itself.
        return max(before.noise or 0, before.drift or 0, after.drift or 0)
    noise = max(before.noise or 0, before.drift or 0, after.noise or 0, after.drift or 0)
    # The spread of processes says more than that of rounds, but not how a wait goes on another machine.
    if after.drift is not None and (before.drift is not None or not was.values.get(BLOCKED)):
        noise = max(before.drift or 0, after.drift, resolution(after))
    if 0 < now.warmup < was.warmup and before.first and before.value and not was.cached:
        # Less warm-up leaves some of the first run's cost, but specialisation saves at most half.
        noise = max(noise, min(before.first - before.value, before.value))
    return noise


def _verdict(worse_by: float, allowance: float, noise: float, before: Reading, after: Reading) -> Verdict:
    if abs(worse_by) <= allowance * (1 + 1e-12):  # a share of the base is rarely exact in binary
        return "unchanged"
    if worse_by < 0:
        # The least of several runs is never too low, but a baseline that ran in one process may be too high.
        of_both = sum(max(each.noise or 0, each.drift or 0) for each in (before, after))
        return "improved" if -worse_by > max(noise, of_both) else "unchanged"
    if after.kind == "exact":
        noise = min(noise, max(_LARGE_SHARE * abs(before.value or 0), _LARGE_AMOUNT))
    return "regressed" if worse_by > noise else "inconclusive"


def _culprits(was: Measurement, now: Measurement, reading: Reading, verdict: Verdict) -> tuple[Culprit, ...]:
    if verdict == "unchanged":
        return ()
    # Instructions by function would explain a rise in page faults or a metric only by chance.
    if reading.kind != "exact" and not any(profile.event == reading.name for profile in now.profiles):
        return ()
    from pytest_pmu.profiles.diff import culprits

    return culprits(was.profiles, now.profiles, rising=verdict != "improved")


def _obstacle(old: Figure, new: Figure) -> str | None:
    """What differs beside the code and would change the count, or else the side that has only an estimate."""
    (was, before), (now, after) = old, new
    pairs = [("back end", was.backend, now.backend), ("event encoding", before.encoding, after.encoding)]
    if after.backend == NATIVE:  # it had a process of its own, whichever back end counted the work
        del pairs[0]
    if was.conditions != now.conditions:
        # What only one side has, such as an engine, comes first: it may be why other fields differ.
        shared = was.conditions.keys() & now.conditions.keys()
        for field in sorted({**was.conditions, **now.conditions}, key=shared.__contains__):
            if field in OPTIONAL_CONDITIONS and field not in shared:
                continue
            pairs.append((field, was.conditions.get(field, ""), now.conditions.get(field, "")))
    for field, earlier, later in pairs:
        if earlier != later:
            return f"{field} differs: {earlier or 'none'} in the baseline, {later or 'none'} now"
    for side, reading in (("the baseline", before), ("the newer run", after)):
        if reading.ratio < 1:
            return (
                f"{side} had a counter for only {min(reading.ratio, 0.99):.0%} of the time. "
                "Record it again, while no profiler uses the PMU"
            )
    if was.cold != now.cold and has_wide_tolerance(after):
        return "only one side ran more than once"
    return None
