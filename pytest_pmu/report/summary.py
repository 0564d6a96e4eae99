"""What every form of report says: the verdict, and where a session came from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from pytest_pmu.events.extras import NATIVE, is_native
from pytest_pmu.model import Comparison, Measurement, Outcome, Row, Session
from pytest_pmu.report.compared_tests import STATUSES, count_statuses
from pytest_pmu.report.figures import counted, format_detectable
from pytest_pmu.report.remarks import marks_by_code
from pytest_pmu.sessions.keeping import kept_tests


def headline(outcome: Outcome) -> tuple[str, str]:
    """The verdict, and how many tests have each status."""
    accounts = outcome.accounts
    numbers = count_statuses(outcome)
    uncompared = numbers.pop("not compared", 0)
    del numbers["not gated"]
    parts = [f"{counted(uncompared, 'test')} not compared"] if uncompared else []
    parts += (f"{numbers[status]:,} {status}" for status in STATUSES if numbers[status])
    parts += [f"{counted(len(accounts.deselected), 'test')} deselected"] if accounts.deselected else []
    parts += (f"{number:,} {cause}" for cause, number in unreached_by_cause(outcome).items())
    counts = ", ".join(parts)
    if outcome.verdict == "nothing compared":
        return (
            "Nothing was compared",
            f"no gated figure is in both sessions{f' ({counts})' if counts else ''}",
        )
    if outcome.passed and not outcome.comparison.compared:
        counts = f"nothing was measured ({counts})"
    objections = f"; {counted(len(outcome.objections), 'objection')}" if outcome.objections else ""
    return f"Gate {outcome.verdict}", counts + objections


def unreached_by_cause(outcome: Outcome) -> dict[str, int]:
    statuses = outcome.comparison.new.statuses
    return dict(sorted(Counter(statuses[test].cause for test in outcome.accounts.unreached).items()))


def caveat(session: Session) -> str:
    """A gate can pass on the tests that were measured although the run as a whole did not."""
    faults = ["did not pass"] * (not session.passed) + ["left out some tests"] * session.partial
    return f"its run {' and '.join(faults)}" if faults else ""


def sensitivity(rows: Iterable[Row]) -> str:
    """The smallest change that the gate would have caught, over the rows that a short report leaves out."""
    ranked = sorted((row for row in rows if row.detectable is not None), key=lambda row: row.detectable or 0)
    if not ranked:
        return ""
    low, high = format_detectable(ranked[0]), format_detectable(ranked[-1])
    return f"smallest detectable change {low if low == high else f'{low} to {high}'}"


def origin(session: Session, *, with_host: bool = True) -> str:
    """Such as "3f2a9c1 (main) Speed up parsing, committed 2026-01-05 10:31 UTC, on builder"."""
    host = with_host and session.machine.get("host")
    parts = [commit_of(session), date_of(session), f"on {host}" if host else "", caveat(session)]
    if kept := kept_tests(session):
        parts.append(f"with {counted(len(kept), 'test')} kept from other runs")
    return ", ".join(filter(None, parts)) or "of unknown origin"


def origins(outcome: Outcome) -> tuple[str, str]:
    """Of the baseline and the run, without a host that they share or anything that the verdict tells."""
    base, new = outcome.comparison.base, outcome.comparison.new
    differ = base.machine.get("host") != new.machine.get("host")
    accounts = outcome.accounts
    is_told = accounts.unreached or accounts.deselected or accounts.removed or accounts.uncompared
    new = replace(new, passed=new.passed or not outcome.passed, partial=new.partial and not is_told)
    return origin(base, with_host=differ), origin(new, with_host=differ)


def machine_of(session: Session) -> str:
    facts = (session.machine.get(key) for key in ("cpu", "architecture", "system", "kernel", "python"))
    return ", ".join(str(fact) for fact in facts if fact) or "an undescribed machine"


def commit_of(session: Session, mark_of_edits: str = "+changes") -> str:
    revision = session.revision
    if not revision.get("commit"):
        return ""
    words = [
        str(revision.get("tag") or ""),
        str(revision["commit"])[:7] + (mark_of_edits if revision.get("dirty") else ""),
        f"({revision['branch']})" if revision.get("branch") else "",
        str(revision.get("subject") or "")[:72],
    ]
    return " ".join(filter(None, words))


def date_of(session: Session) -> str:
    """The commit's, where the session has it."""
    date = session.revision.get("date")
    return f"committed {_minute(str(date))}" if date else measuring_date_of(session)


def measuring_date_of(session: Session) -> str:
    return f"measured on {_minute(session.created)}" if session.created else ""


def _minute(time: str) -> str:
    return f"{time[:16].replace('T', ' ')} UTC"


class Sides:
    """The measurements behind a comparison's rows."""

    def __init__(self, comparison: Comparison) -> None:
        self._base, self._new = _by_key(comparison.base), _by_key(comparison.new)

    def base(self, row: Row) -> Measurement | None:
        return self._base.get((row.test, row.region or "", row.backend))

    def new(self, row: Row) -> Measurement | None:
        return self._new.get((row.test, row.region or "", row.backend))

    def marks(self, row: Row) -> list[str]:
        now = _marks_of(self.new(row), row.name)
        earlier = _marks_of(self.base(row), row.name)
        return [*now.values(), *(f"baseline {text}" for code, text in earlier.items() if code not in now)]

    def is_named(self, row: Row) -> bool:
        """Whether the test asked for the figure."""
        now = self.new(row)
        return any(each.name == row.name and not each.incidental for each in (now.readings if now else ()))


def _by_key(session: Session) -> dict[tuple[str, str, str], Measurement]:
    """The figures of the native check are kept with the counts."""
    holding = (each for each in session.measurements if any(r.backend == NATIVE for r in each.readings))
    native = {(*each.key[:2], NATIVE): each for each in holding}
    return native | {each.key: each for each in session.measurements}


def _marks_of(measurement: Measurement | None, name: str) -> dict[str, str]:
    if measurement is not None and not is_native(name):
        for reading in measurement.readings:
            if reading.name == name:
                return marks_by_code(measurement, reading)
    return {}
