"""The one place that decides whether a run passes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_pmu.gate.acceptance import acceptance_warnings
from pytest_pmu.gate.accounts import account_for
from pytest_pmu.gate.compare import compare, following_parameters
from pytest_pmu.gate.findings import findings_in
from pytest_pmu.model import Comparison, Measurement, Note, Outcome, Row, Session, label


def judge(
    base: Session | None, new: Session, tolerances: Sequence[str] = (), *, strict: bool = False
) -> Outcome:
    """Without a baseline, only the run's own failures count. `tolerances` and `strict` add to the run's."""
    strict = strict or new.strict
    comparison, warnings = Comparison(Session({}), new, ()), tuple[Note, ...]()
    if base is not None:
        base = following_parameters(base, {each.test: each.parameters for each in new.measurements})
        comparison, warnings = compare(base, new, tolerances), tuple(acceptance_warnings(base, new))
    # A revision is measured in the same run, so nothing may be lacking on its side either.
    accounts, to_excuse, excused = account_for(comparison, strict=strict or bool(new.against))
    # A deselected test is not missing: nobody asked for it.
    left_out = set(accounts.deselected)
    comparison = replace(comparison, rows=tuple(row for row in comparison.rows if row.test not in left_out))
    objections = new.errors
    if strict:
        objections += tuple(strict_objections(new.measurements, comparison.rows))
    findings = findings_in(comparison, strict=strict)
    outcome = Outcome("failed", comparison, accounts, objections, warnings, findings=findings)
    if not (any(row.fails for row in comparison.rows) or any(test.fails for test in accounts.uncompared)):
        needs_none = accounts.unreached or (excused and new.measurements)
        if base is not None and not comparison.compared and not needs_none:
            return replace(outcome, verdict="nothing compared")
        if not objections:
            return replace(outcome, verdict="passed")
    if base is None:
        return outcome
    from pytest_pmu.gate.acceptance_lines import lines_to_accept, lines_to_let_leave

    tests = {each.test for each in base.measurements}
    lines = lines_to_let_leave(to_excuse, {*tests, *to_excuse})
    if new.against:
        blamed = [each.to_accept for each in findings if each.cause and each.to_accept]
        others = [row for row in comparison.rows if not row.suspects]
        lines = (*blamed, *lines_to_accept(others, tests, strict=strict), *lines)
    return replace(outcome, to_accept=lines)


def strict_objections(measurements: Iterable[Measurement], rows: Iterable[Row]) -> Iterator[Note]:
    """The doubts that fail a strict gate."""
    for row in rows:
        if row.verdict == "inconclusive" and not row.evidence:
            yield Note("inconclusive", f"{row.name} is inconclusive in {label(row)}")
    for each in (each for each in measurements if not each.evidence):
        if each.cached:
            yield Note(
                "cached",
                f"{label(each)} is cached: its steady count is far below its first run's, so the gate would "
                "watch a cache hit. Clear the cache in a fixture or in pmu.run's setup, or give warmup=8 "
                "if the hit is what you mean, or the first run only pays for one-time set-up.",
            )
        for note in each.notes:
            if note.code == "lazy-result":
                yield Note(note.code, f"in {each.test}, {note.text}")
        for reading in each.readings:
            if reading.value is None and not reading.incidental:
                yield Note(
                    "not-counted", f"{reading.name} was not counted in {label(each)}: {reading.reason}"
                )
