"""When a comparison with cached results must be made again with fresh ones.

The cache's key cannot see all that a test may depend on, such as a server or the date.
"""

from pytest_pmu.gate.compare import by_test
from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Row, Session
from pytest_pmu.profiles.diff import any_edited


def is_in_doubt(cached: Session, run: Session) -> bool:
    """Whether the cached results fail a test or show a change, and no edit of the code accounts for it."""
    if any(status.kind == "unrunnable" for status in cached.statuses.values()):
        return True
    before, after = by_test(cached.measurements), by_test(run.measurements)

    def ran_edited_code(test: str) -> bool:
        then, now = ([p for each in side.get(test, ()) for p in each.profiles] for side in (before, after))
        return any_edited(then, now)

    moved = [row for row in judge(cached, run).comparison.rows if row.verdict and row.moved]
    return not (all(map(_is_clear_count, moved)) and all(map(ran_edited_code, {row.test for row in moved})))


def _is_clear_count(row: Row) -> bool:
    return row.unit != "ns" and not row.reason and row.verdict != "inconclusive"
