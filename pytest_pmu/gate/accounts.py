"""Accounting for every test of the baseline and of the run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_pmu.gate.acceptance import acceptances_by_test, lets_tests_leave
from pytest_pmu.model import Accounts, Comparison, Row, Status, Uncompared

_GONE = "it has been deleted or renamed"
_GROUPS = ("compared", "new", "removed", "deselected", "unreached", "not_gated")


class Accounting(NamedTuple):
    accounts: Accounts
    to_excuse: tuple[str, ...]
    """The red tests that a `Pmu-Accept: … not-compared` line would let pass."""
    excused: tuple[str, ...]


def account_for(comparison: Comparison, *, strict: bool) -> Accounting:
    base, new = comparison.base, comparison.new
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in comparison.rows:
        rows[row.test].append(row)
    measured = {each.test for each in new.measurements}
    containers = [name for name in new.statuses if name.endswith(("::", "/"))]
    tests = {each.test for each in base.measurements} | measured | new.statuses.keys()
    tests.update(test for test, status in base.statuses.items() if status.kind == "gated")
    tests.difference_update(containers)
    excuses = acceptances_by_test(list(filter(lets_tests_leave, new.acceptances)), tests)
    groups: dict[str, list[str]] = {name: [] for name in _GROUPS}
    uncompared, to_excuse, excused = [], [], []
    for test in sorted(tests):
        names = [test] if test in measured else [test, *filter(test.startswith, containers)]
        status = next(filter(None, map(new.statuses.get, names)), None)
        in_baseline = base.statuses.get(test)
        is_gone = not status and test not in measured
        if status and status.kind in ("deselected", "unreached"):
            groups[status.kind].append(test)
        elif cause := _fault(rows[test], status):
            uncompared.append(Uncompared(test, cause, fails=True))
        elif cause := _why_it_left(rows[test], status, in_baseline, is_gone=is_gone):
            if not excuses[test]:
                to_excuse.append(test)
                uncompared.append(Uncompared(test, cause, fails=True))
                continue
            excused.append(test)
            line, origin = excuses[test][0].line, excuses[test][0].origin
            if is_gone:
                groups["removed"].append(test)
            else:
                uncompared.append(Uncompared(test, f"{cause}; accepted by '{line}' ({origin})", fails=False))
        elif cause := _why_baseline_lacks_it(rows[test], status, in_baseline):
            uncompared.append(Uncompared(test, cause, fails=strict))
        else:
            groups["removed" if is_gone else _group_of(rows[test])].append(test)
    uncompared.sort(key=lambda each: not each.fails)
    accounts = Accounts(uncompared=tuple(uncompared), **{name: tuple(each) for name, each in groups.items()})
    return Accounting(accounts, tuple(to_excuse), tuple(excused))


def _group_of(rows: Sequence[Row]) -> str:
    verdicts = {row.verdict for row in rows} - {None}
    if verdicts - {"new"}:
        return "compared"
    return "new" if verdicts else "not_gated"


def _fault(rows: Sequence[Row], status: Status | None) -> str | None:
    """Why the test could not be compared, where no acceptance helps."""
    if status and status.kind == "failed":
        return status.cause
    return next((f"{row.name}: {row.reason}" for row in rows if row.fails and row.reason), None)


def _why_it_left(
    rows: Sequence[Row], status: Status | None, in_baseline: Status | None, *, is_gone: bool
) -> str | None:
    """Why something that the baseline gates was not compared."""
    kind = in_baseline and in_baseline.kind
    if in_baseline and kind == "unrunnable":
        return in_baseline.cause
    if status and status.kind == kind == "skipped":
        return None
    missing = [f"{r.name} in {r.region!r}" if r.region else r.name for r in rows if r.verdict == "missing"]
    if not (missing or kind == "gated"):
        return _note_in(rows, "not-compared")
    if is_gone:
        return _GONE
    if status is None:
        return f"it no longer measures {', '.join(missing) or 'anything'}"
    what = "it was skipped" if status.kind == "skipped" else "it is no longer measured"
    return f"{what}: {status.cause}"


def _why_baseline_lacks_it(
    rows: Sequence[Row], status: Status | None, in_baseline: Status | None
) -> str | None:
    if in_baseline and in_baseline.kind == "failed" and not status:
        return f"it failed when the baseline was recorded: {in_baseline.cause}"
    return _note_in(rows, "not-in-baseline")


def _note_in(rows: Sequence[Row], code: str) -> str | None:
    return next((note.text for row in rows for note in row.notes if note.code == code), None)
