"""The one place that decides whether a run passes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_pmu.gate.acceptance import acceptance_warnings
from pytest_pmu.gate.compare import compare
from pytest_pmu.model import (
    Accounts,
    Comparison,
    Measurement,
    Note,
    Outcome,
    Row,
    Session,
    Status,
    Uncompared,
    label,
)

_ACCOUNTS = ("compared", "new", "removed", "deselected", "not_gated")


def judge(
    base: Session | None, new: Session, tolerances: Sequence[str] = (), *, strict: bool = False
) -> Outcome:
    """Without a baseline, only the run's own failures count. `tolerances` and `strict` add to the run's."""
    strict = strict or new.strict
    comparison = Comparison(Session({}), new, ()) if base is None else compare(base, new, tolerances)
    accounts = _accounts(comparison, strict)
    # A deselected test is not missing: nobody asked for it.
    left_out = set(accounts.deselected)
    comparison = replace(comparison, rows=tuple(row for row in comparison.rows if row.test not in left_out))
    objections = (*new.errors, *(strict_objections(new.measurements, comparison.rows) if strict else ()))
    warnings = () if base is None else tuple(acceptance_warnings(base, new))
    outcome = Outcome("failed", comparison, accounts, objections, warnings)
    if not (any(row.fails for row in comparison.rows) or any(test.fails for test in accounts.uncompared)):
        if base is not None and not comparison.compared:
            return replace(outcome, verdict="nothing compared")
        if not objections:
            return replace(outcome, verdict="passed")
    if not new.against:
        return outcome
    from pytest_pmu.gate.acceptance_lines import lines_to_accept

    tests = {each.test for each in comparison.base.measurements}
    return replace(outcome, to_accept=lines_to_accept(comparison.rows, tests, strict=strict))


def strict_objections(measurements: Iterable[Measurement], rows: Iterable[Row]) -> Iterator[Note]:
    """The doubts that fail a strict gate."""
    for row in rows:
        if row.verdict == "inconclusive":
            yield Note("inconclusive", f"{row.name} is inconclusive in {label(row)}")
    for each in measurements:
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


def why_uncompared(
    test: str, rows: Sequence[Row], status: Status | None, in_baseline: Status | None, strict: bool
) -> Uncompared | None:
    """For a selected test: why the gate did not hold all of it against the baseline, if it did not."""
    if status and status.kind == "failed":
        return Uncompared(test, status.cause, fails=True)
    if obstacle := next((row for row in rows if row.fails and row.reason), None):
        return Uncompared(test, f"{obstacle.name}: {obstacle.reason}", fails=True)
    if in_baseline and in_baseline.kind == "unrunnable" and not (status and status.kind == "skipped"):
        return Uncompared(test, in_baseline.cause, fails=True)
    if in_baseline and in_baseline.kind == "failed" and not status:
        return Uncompared(
            test, f"it failed when the baseline was recorded: {in_baseline.cause}", fails=strict
        )
    missing = [f"{r.name} in {r.region!r}" if r.region else r.name for r in rows if r.verdict == "missing"]
    if missing and status:
        what = "it was skipped" if status.kind == "skipped" else "it is no longer measured"
        return Uncompared(test, f"{what}: {status.cause}", fails=strict)
    if missing:
        return Uncompared(test, f"it no longer measures {', '.join(missing)}", fails=strict)
    if doubt := next((note for row in rows for note in row.notes if note.code == "not-compared"), None):
        return Uncompared(test, doubt.text, fails=strict)
    return None


def _accounts(comparison: Comparison, strict: bool) -> Accounts:
    base, new = comparison.base, comparison.new
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in comparison.rows:
        rows[row.test].append(row)
    before, measured = ({each.test for each in side.measurements} for side in (base, new))
    accounts: dict[str, list[str]] = {name: [] for name in _ACCOUNTS}
    uncompared = []
    containers = [name for name in new.statuses if name.endswith(("::", "/"))]
    for test in sorted((before | measured | new.statuses.keys()).difference(containers)):
        verdicts = {row.verdict for row in rows[test]} - {None}
        names = (test,) if test in measured else (test, *filter(test.startswith, containers))
        status = next(filter(None, map(new.statuses.get, names)), None)
        if status and status.kind == "deselected":
            account = "deselected"
        elif not status and test not in measured:
            account = "removed"
        elif why := why_uncompared(test, rows[test], status, base.statuses.get(test), strict):
            uncompared.append(why)
            continue
        else:
            account = "compared" if verdicts - {"new"} else "new" if verdicts else "not_gated"
        accounts[account].append(test)
    uncompared.sort(key=lambda each: not each.fails)
    return Accounts(uncompared=tuple(uncompared), **{name: tuple(tests) for name, tests in accounts.items()})
