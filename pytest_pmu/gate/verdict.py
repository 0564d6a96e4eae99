"""The verdict on one figure that both sides have: what is comparable, its noise, and its tolerance."""

from dataclasses import replace

from pytest_pmu.gate.tolerance import Tolerance
from pytest_pmu.model import OPTIONAL_CONDITIONS, Culprit, Measurement, Note, Number, Reading, Row, Verdict

Figure = tuple[Measurement, Reading]
_ONLY_FIRST_RUNS = Note(
    "not-compared",
    "it ran only once, so first runs were compared, and not the baseline's steady figure. "
    "Let it run again, or record the baseline again.",
)
_OTHER_PREDECESSORS = (
    "it runs only once, and what ran before it differs from the baseline's run: other tests, their order, or "
    "cached bytecode. That can move its count. Run the same tests, or record the baseline again."
)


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
        measurement.backend,
        reading.name,
        base,
        new,
        verdict,
        reading.unit,
        extra=reading.extra,
    )


def judged_row(old: Figure, new: Figure, tolerance: Tolerance | None) -> Row:
    (was, before), (measurement, after) = old, new
    assert before.value is not None
    if after.value is None:
        row = bare_row(measurement, after, before.value, None, "regressed" if tolerance else None)
        return replace(row, reason=f"no longer measurable: {after.reason}")
    if reason := obstacle(old, new):
        if tolerance is None:
            return replace(bare_row(measurement, after, None, after.value, None), reason=reason)
        return replace(
            bare_row(measurement, after, before.value, after.value, "not-comparable"), reason=reason
        )
    notes: tuple[Note, ...] = ()
    if was.cold != measurement.cold and before.first is not None and after.first is not None:
        before, after = (each._replace(value=each.first, drift=None) for each in (before, after))
        notes = (_ONLY_FIRST_RUNS,) if measurement.cold else ()
    assert before.value is not None and after.value is not None
    scale = abs(before.value)
    noise = _noise(was, before, measurement, after)
    gauged = (before.noise, after.noise, after.drift) != (None, None, None)
    verdict = allowed = None
    if tolerance:
        allowance = tolerance.allowance(before.value)
        direction = -1 if tolerance.guards_fall else 1
        # Nothing confirms a fall, and either side may have been unlucky.
        either = max(noise, (before.noise or 0) + (after.noise or 0))
        verdict = verdict_on(direction * (after.value - before.value), allowance, noise, either)
        allowed = direction * allowance / scale if scale else None
        if (was.cold or measurement.cold) and len({was.preceded_by, measurement.preceded_by} - {""}) == 2:
            verdict, notes = _after_other_tests(verdict, was, measurement, notes)
    return Row(
        measurement.test,
        measurement.region,
        measurement.backend,
        after.name,
        before.value,
        after.value,
        verdict,
        after.unit,
        tolerance.text if tolerance else "",
        allowed,
        noise / scale if gauged and scale else None,
        notes=notes,
        culprits=_culprits(was, measurement, after, verdict),
    )


def _noise(was: Measurement, before: Reading, now: Measurement, after: Reading) -> Number:
    # Once other processes have measured it, their spread says more than that of its own rounds.
    noise = max(before.noise or 0, (after.noise or 0) if after.drift is None else after.drift)
    if 0 < now.warmup < was.warmup and before.first and before.value and not was.cached:
        # Less warm-up leaves some of the first run's cost, but specialisation saves at most half.
        return max(noise, min(before.first - before.value, before.value))
    return noise


def _after_other_tests(
    verdict: Verdict, was: Measurement, now: Measurement, notes: tuple[Note, ...]
) -> tuple[Verdict, tuple[Note, ...]]:
    """A first run's count moves with what ran before it, so a change is believed only of edited code."""
    from pytest_pmu.profiles.diff import any_edited

    if verdict == "unchanged" or (verdict == "regressed" and any_edited(was.profiles, now.profiles)):
        return verdict, (*notes, Note("other-predecessors", _OTHER_PREDECESSORS))
    return "inconclusive", (Note("not-compared", _OTHER_PREDECESSORS),)


def _culprits(
    was: Measurement, now: Measurement, reading: Reading, verdict: Verdict | None
) -> tuple[Culprit, ...]:
    if verdict not in ("regressed", "inconclusive", "improved"):
        return ()
    # Instructions by function would explain a rise in page faults or a metric only by chance.
    if reading.kind != "exact" and not any(profile.event == reading.name for profile in now.profiles):
        return ()
    from pytest_pmu.profiles.diff import culprits

    return culprits(was.profiles, now.profiles, rising=verdict != "improved")


def verdict_on(worse_by: float, allowance: float, noise: float, noise_of_fall: float) -> Verdict:
    if abs(worse_by) <= allowance * (1 + 1e-12):  # a share of the base is rarely exact in binary
        return "unchanged"
    if worse_by < 0:
        return "improved" if -worse_by > noise_of_fall else "unchanged"
    return "regressed" if worse_by > noise else "inconclusive"


def obstacle(old: Figure, new: Figure) -> str | None:
    """The field that differs and would change the count, or else the side that has only an estimate."""
    (was, before), (now, after) = old, new
    pairs = [("back end", was.backend, now.backend), ("event encoding", before.encoding, after.encoding)]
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
    return None
