"""Pairing each figure of a run with the baseline's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.events.extras import is_native_time
from pytest_pmu.gate import evidence
from pytest_pmu.gate.acceptance import acceptances_by_test, accepted
from pytest_pmu.gate.real_costs import reconciled
from pytest_pmu.gate.suspects import with_suspects
from pytest_pmu.gate.tolerance import name_key, parse_tolerance, tolerance_for
from pytest_pmu.gate.verdict import Figure, bare_row, judged_row
from pytest_pmu.model import (
    Comparison,
    Measurement,
    Note,
    Reading,
    Row,
    Session,
    label,
)

_NOT_IN_BASELINE = Note(
    "extras-not-in-baseline",
    "the baseline lacks some of the figures of pmu_also, so those are not gated. Record it again. "
    "If the test is long, a larger --pmu-max-time may give them",
)


class LostFigure(NamedTuple):
    figure: str
    reason: str | None
    """Why it was not counted. None if it was not asked for."""


def compare(base: Session, new: Session, tolerances: Sequence[str] = ()) -> Comparison:
    """Gate a session. A marker's tolerance beats `tolerances`, which beat those that the run was given."""
    check_tolerance_names(tolerances, (*base.measurements, *new.measurements))
    before, after = by_test(base.measurements), by_test(new.measurements)
    acceptances = acceptances_by_test(new.acceptances, before)
    layers = (tuple(tolerances), new.tolerances)
    tests = sorted(before.keys() | after.keys())
    by_id = {test: compare_test(before.get(test, ()), after.get(test, ()), layers) for test in tests}
    rows = []
    for test, own in evidence.with_broad_rises(by_id).items():
        rows += reconciled([accepted(row, acceptances[test]) for row in own], after.get(test, ()))
    return Comparison(base, new, tuple(rows))


def following_parameters(base: Session, parameters: Mapping[str, str]) -> Session:
    """The baseline with today's ids, where a case that was inserted or removed has renumbered the others.

    `parameters` are the checksums of today's tests.
    """
    ids = defaultdict(list)
    for test, checksum in parameters.items():
        ids[test.partition("[")[0], checksum].append(test)
    known = {each.test: each.parameters for each in base.measurements if each.parameters}
    moved = {}
    for test, checksum in known.items():
        places = ids.get((test.partition("[")[0], checksum), [])
        free = [each for each in places if known.get(each) != checksum]
        if free and test not in places:
            moved[test] = free[0]
            places.remove(free[0])
    if not moved:
        return base
    # A case that has lost its id to another and has none today must still be missed.
    displaced = (known.keys() & moved.values()) - moved.keys()
    moved |= {test: f"{test} (as recorded)" for test in displaced}
    measurements = (replace(each, test=moved.get(each.test, each.test)) for each in base.measurements)
    return replace(base, measurements=tuple(measurements))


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
) -> list[Row]:
    """The rows of one test."""
    rows = list(_paired_figures(base, new, layers))
    if base and new and new[0].evidence:
        rows = evidence.rows_of(rows, base, new)
    return with_suspects(rows, base, new)


def _paired_figures(
    base: Sequence[Measurement], new: Sequence[Measurement], layers: Sequence[tuple[str, ...]]
) -> Iterator[Row]:
    """They are matched by region and name, so that a changed back end shows."""
    before, after = figures_of(_following_a_rename(base, new)), figures_of(new)
    rows = []
    for key, (measurement, reading) in after.items():
        old = before.get(key)
        if old and reading.incidental and not old[1].incidental:  # what the baseline gates stays gated
            reading = reading._replace(incidental=False, extra=False)
        tolerance = tolerance_for(reading, (measurement.tolerances, *layers))
        if is_native_time(reading.name) and not (old and old[1].encoding == reading.encoding):
            if not reading.extra and reading.value is not None:  # times that were taken apart say nothing
                rows.append(bare_row(measurement, reading, None, reading.value, None))
        elif old is not None and old[1].value is not None:
            rows.append(judged_row(old, (measurement, reading), tolerance))
        elif reading.extra:
            row = bare_row(measurement, reading, None, reading.value, None)
            is_new = all(region != row.region for region, _ in before)
            rows.append(row if is_new else replace(row, notes=(_NOT_IN_BASELINE,)))
        elif reading.value is not None:
            row = bare_row(measurement, reading, None, reading.value, "new" if tolerance else None)
            if old and tolerance and not old[1].incidental:
                why = f"{reading.name} was not counted when the baseline was recorded: {old[1].reason}"
                row = replace(row, notes=(Note("not-in-baseline", why),))
                if old[1].ratio < 1:  # a profiler that came and went must not let a rise pass
                    row = replace(row, verdict="not-comparable", reason=why, notes=())
            rows.append(row)
    yield from rows
    for key, (measurement, reading) in before.items():
        if key in after or reading.value is None or is_native_time(reading.name):
            continue
        if not tolerance_for(reading, (measurement.tolerances, *layers)):
            continue
        if reading.extra:
            if _was_wanted(reading.name, [each for each in new if each.region == key[0]]):
                lost = Note("not-compared", f"{reading.name} can no longer be counted in it")
                yield replace(bare_row(measurement, reading, reading.value, None, None), notes=(lost,))
            continue
        row = bare_row(measurement, reading, reading.value, None, "missing")
        instead = [name for region, name in after if region == row.region]
        if instead and not any(r.region == row.region and r.verdict not in (None, "new") for r in rows):
            reason = f"the baseline counted it on {row.backend}, and this run counts {instead[0]} instead"
            row = replace(row, verdict="not-comparable", reason=reason)
        yield row


def _was_wanted(extra: str, measurements: Sequence[Measurement]) -> bool:
    """For an extra figure that they lack. If not, `pmu_also` or the number of runs has left it out."""
    notes = (note for each in measurements for note in each.notes)
    return any(note.code == "extras-not-counted" and extra in note.text for note in notes)


def lost_figures(earlier: Session, later: Session) -> Iterator[LostFigure]:
    """The gated figures that `later` lacks."""
    kept = by_test(later.measurements)
    for test, measurements in by_test(earlier.measurements).items():
        now = kept.get(test, ())
        after = figures_of(now)
        for key, (measurement, reading) in figures_of(_following_a_rename(measurements, now)).items():
            if (
                not reading.extra
                and _is_gated(measurement, reading, earlier)
                and not (key in after and _is_gated(*after[key], later))
            ):
                reason = after[key][1].reason if key in after else None
                yield LostFigure(f"{reading.name} of {label(measurement)}", reason)


def _is_gated(measurement: Measurement, reading: Reading, session: Session) -> bool:
    return (
        reading.value is not None
        and not is_native_time(reading.name)
        and bool(tolerance_for(reading, (measurement.tolerances, session.tolerances)))
    )


def renamed_regions(base: Sequence[Measurement], new: Sequence[Measurement]) -> dict[str | None, str | None]:
    """`pmu(fn)` names its region after `fn`, which the change under test may have renamed or wrapped."""
    was, now = {each.region for each in base}, {each.region for each in new}
    if len(was - now) != 1 or len(now - was) != 1 or None in was ^ now:
        return {}
    return dict(zip(was - now, now - was, strict=True))


def _following_a_rename(base: Sequence[Measurement], new: Sequence[Measurement]) -> Sequence[Measurement]:
    renamed = renamed_regions(base, new)
    return [replace(each, region=renamed[each.region]) if each.region in renamed else each for each in base]


def figures_of(measurements: Sequence[Measurement]) -> dict[tuple[str | None, str], Figure]:
    figures: dict[tuple[str | None, str], Figure] = {}
    for measurement in measurements:
        for reading in measurement.readings:
            key = (measurement.region, reading.name)
            if key not in figures or figures[key][1].value is None:
                figures[key] = (measurement, reading)
    return figures
