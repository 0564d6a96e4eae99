"""Verdicts: each figure of a run held against the baseline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.gate.tolerance import Tolerance, name_key, parse_tolerance, tolerance_for
from pytest_pmu.model import (
    OPTIONAL_CONDITIONS,
    Comparison,
    Culprit,
    Measurement,
    Note,
    Number,
    Reading,
    Row,
    Session,
    Verdict,
    label,
)

_Figure = tuple[Measurement, Reading]
# A change in what the simulated count leaves out is remarked from this share of the count.
_HIDDEN_CHANGE = 0.2
_ONLY_FIRST_RUNS = Note(
    "not-compared",
    "it ran only once, so first runs were compared, and not the baseline's steady figure. "
    "Let it run again, or record the baseline again.",
)
_OTHER_PREDECESSORS = Note(
    "not-compared",
    "it runs only once, and what ran before it differs from the baseline's run: other tests, their order, or "
    "cached bytecode. Run the same tests, or record the baseline again.",
)


class LostFigure(NamedTuple):
    figure: str
    reason: str | None
    """Why it was not counted. None if it was not asked for."""


def compare(base: Session, new: Session, tolerances: Sequence[str] = ()) -> Comparison:
    """Gate a session. A marker's tolerance beats `tolerances`, which beat those that the run was given."""
    check_tolerance_names(tolerances, (*base.measurements, *new.measurements))
    before, after = by_test(base.measurements), by_test(new.measurements)
    layers = (tuple(tolerances), new.tolerances)
    rows = (
        row
        for test in sorted(before.keys() | after.keys())
        for row in compare_test(before.get(test, ()), after.get(test, ()), layers)
    )
    return Comparison(base, new, tuple(rows))


def by_test(measurements: Iterable[Measurement]) -> dict[str, list[Measurement]]:
    grouped = defaultdict(list)
    for measurement in measurements:
        grouped[measurement.test].append(measurement)
    return dict(grouped)


def check_tolerance_names(tolerances: Sequence[str], measurements: Iterable[Measurement]) -> None:
    """A misspelt name would leave its figure ungated, in silence."""
    names = [name for name, _ in map(parse_tolerance, tolerances) if name]
    if not names:
        return
    known = {reading.name for measurement in measurements for reading in measurement.readings}
    folded = set(map(name_key, known))
    for name in names:
        if name_key(name) not in folded:
            raise PmuError(
                f"a tolerance is given for {name!r}, which no test measured.{did_you_mean(name, known)} "
                "Correct the name, or add it to a marker or to --pmu-events."
            )


def compare_test(
    base: Sequence[Measurement], new: Sequence[Measurement], layers: Sequence[tuple[str, ...]]
) -> Iterator[Row]:
    """The rows of one test. Figures are matched by region and name, so that a changed back end shows."""
    before, after = figures_of(_following_a_rename(base, new)), figures_of(new)
    rows = []
    for key, (measurement, reading) in after.items():
        old = before.get(key)
        if old and reading.incidental and not old[1].incidental:  # what the baseline gates stays gated
            reading = reading._replace(incidental=False)
        tolerance = tolerance_for(reading, (measurement.tolerances, *layers))
        if old is not None and old[1].value is not None:
            rows.append(_matched_row(old, (measurement, reading), tolerance))
        elif reading.value is not None:
            rows.append(_row(measurement, reading, None, reading.value, "new" if tolerance else None))
    yield from rows
    for key, (measurement, reading) in before.items():
        if (
            key in after
            or reading.value is None
            or not tolerance_for(reading, (measurement.tolerances, *layers))
        ):
            continue
        row = _row(measurement, reading, reading.value, None, "missing")
        instead = [name for region, name in after if region == row.region]
        if instead and not any(r.region == row.region and r.verdict not in (None, "new") for r in rows):
            reason = f"the baseline counted it on {row.backend}, and this run counts {instead[0]} instead"
            row = replace(row, verdict="not-comparable", reason=reason)
        yield row


def lost_figures(earlier: Session, later: Session) -> Iterator[LostFigure]:
    """The gated figures that `later` lacks."""
    kept = by_test(later.measurements)
    for test, measurements in by_test(earlier.measurements).items():
        now = kept.get(test, ())
        after = figures_of(now)
        for key, (measurement, reading) in figures_of(_following_a_rename(measurements, now)).items():
            if _is_gated(measurement, reading, earlier) and not (
                key in after and _is_gated(*after[key], later)
            ):
                reason = after[key][1].reason if key in after else None
                yield LostFigure(f"{reading.name} of {label(measurement)}", reason)


def _is_gated(measurement: Measurement, reading: Reading, session: Session) -> bool:
    return reading.value is not None and bool(
        tolerance_for(reading, (measurement.tolerances, session.tolerances))
    )


def _following_a_rename(base: Sequence[Measurement], new: Sequence[Measurement]) -> Sequence[Measurement]:
    """`pmu(fn)` names its region after `fn`, which the change under test may have renamed or wrapped."""
    was, now = {each.region for each in base}, {each.region for each in new}
    if was == now or len(was - now) != 1 or len(now - was) != 1 or None in was ^ now:
        return base
    (renamed,) = now - was
    return [each if each.region in now else replace(each, region=renamed) for each in base]


def figures_of(measurements: Sequence[Measurement]) -> dict[tuple[str | None, str], _Figure]:
    figures: dict[tuple[str | None, str], _Figure] = {}
    for measurement in measurements:
        for reading in measurement.readings:
            key = (measurement.region, reading.name)
            if key not in figures or figures[key][1].value is None:
                figures[key] = (measurement, reading)
    return figures


def _row(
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
    )


def _matched_row(old: _Figure, new: _Figure, tolerance: Tolerance | None) -> Row:
    (was, before), (measurement, after) = old, new
    assert before.value is not None
    if after.value is None:
        row = _row(measurement, after, before.value, None, "regressed" if tolerance else None)
        return replace(row, reason=f"no longer measurable: {after.reason}")
    if obstacle := _obstacle(old, new):
        if tolerance is None:
            return replace(_row(measurement, after, None, after.value, None), reason=obstacle)
        return replace(_row(measurement, after, before.value, after.value, "not-comparable"), reason=obstacle)
    notes = _hidden_change(before, after)
    if was.cold != measurement.cold and before.first is not None and after.first is not None:
        before, after = (each._replace(value=each.first, drift=None) for each in (before, after))
        notes = (_ONLY_FIRST_RUNS,) if measurement.cold else ()
    assert before.value is not None and after.value is not None
    scale = abs(before.value)
    # Once other processes have measured it, their spread says more than that of its own rounds.
    noise = max(before.noise or 0, (after.noise or 0) if after.drift is None else after.drift)
    if 0 < measurement.warmup < was.warmup and before.first is not None and not was.cached:
        noise = max(noise, min(before.first - before.value, scale))  # specialisation saves at most half
    gauged = (before.noise, after.noise, after.drift) != (None, None, None)
    verdict = allowed = None
    if tolerance:
        allowance = tolerance.allowance(before.value)
        direction = -1 if tolerance.guards_fall else 1
        # Nothing confirms a fall, and either side may have been unlucky.
        either = max(noise, (before.noise or 0) + (after.noise or 0))
        verdict = _verdict(direction * (after.value - before.value), allowance, noise, either)
        allowed = direction * allowance / scale if scale else None
        if verdict != "unchanged" and _other_predecessors(was, measurement):
            verdict, notes = "inconclusive", (_OTHER_PREDECESSORS,)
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


def _other_predecessors(was: Measurement, now: Measurement) -> bool:
    return (was.cold or now.cold) and len({was.preceded_by, now.preceded_by} - {""}) == 2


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


def _verdict(worse_by: float, allowance: float, noise: float, noise_of_fall: float) -> Verdict:
    if abs(worse_by) <= allowance * (1 + 1e-12):  # a share of the base is rarely exact in binary
        return "unchanged"
    if worse_by < 0:
        return "improved" if -worse_by > noise_of_fall else "unchanged"
    return "regressed" if worse_by > noise else "inconclusive"


def _obstacle(old: _Figure, new: _Figure) -> str | None:
    """The field that differs and would change the count."""
    (was, before), (now, after) = old, new
    pairs = [("back end", was.backend, now.backend), ("event encoding", before.encoding, after.encoding)]
    if was.conditions != now.conditions:
        for field in {**was.conditions, **now.conditions}:
            if field in OPTIONAL_CONDITIONS and not (field in was.conditions and field in now.conditions):
                continue
            pairs.append((field, was.conditions.get(field, ""), now.conditions.get(field, "")))
    for field, earlier, later in pairs:
        if earlier != later:
            return f"{field} differs: {earlier or 'none'} in the baseline, {later or 'none'} now"
    return None


def _hidden_change(before: Reading, after: Reading) -> tuple[Note, ...]:
    """A rise in what a simulated count leaves out. A kernel counter, which has times, leaves nothing out."""
    if after.enabled or after.name != "instructions":
        return ()
    if before.raw is None or after.raw is None or not before.value or after.value is None:
        return ()
    growth = (after.raw - after.value) - (before.raw - before.value)
    if growth <= max(_HIDDEN_CHANGE * before.raw, 10_000):
        return ()
    return (
        Note(
            "hidden-work",
            f"work inside the allocator, which the count leaves out, rose by {growth:,.0f} instructions",
        ),
    )
