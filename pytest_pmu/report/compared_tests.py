"""A comparison by test: one verdict for each, its worst figure, and the other figures that moved."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from pytest_pmu.gate.evidence import is_slightly_worse
from pytest_pmu.model import Measurement, Outcome, Reading, Row, Uncompared, Verdict

WORST_FIRST: tuple[Verdict | None, ...] = (
    "regressed",
    "not-comparable",
    "inconclusive",
    "accepted",
    "improved",
    "new",
    "missing",
    "unchanged",
    None,
)
STATUSES = (
    "regressed",
    "not compared",
    "inconclusive",
    "accepted",
    "slightly worse",
    "improved",
    "new",
    "removed",
    "not measured",
    "unchanged",
    "not gated",
)
"""What a report calls a test, the worst first."""
_RANK = {verdict: rank for rank, verdict in enumerate(WORST_FIRST)}


class ComparedTest(NamedTuple):
    test: str
    rows: tuple[Row, ...]
    """The first stands for the test. A test that failed before it was ever measured has none."""
    uncompared: Uncompared | None
    is_removed: bool

    @property
    def status(self) -> str:
        if self.uncompared and not (self.rows and self.rows[0].fails and not self.rows[0].reason):
            return "not compared"
        return "removed" if self.is_removed else verdict_of(self.rows[0])

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows) or bool(self.uncompared and self.uncompared.fails)

    @property
    def also_moved(self) -> list[Row]:
        """Those with another verdict than the test's come first, since they say the most."""
        moved = [row for row in self.rows[1:] if row.moved and not row.reason]
        return sorted(moved, key=lambda row: row.verdict == self.rows[0].verdict)

    def name_of(self, row: Row) -> str:
        return figure_name(row, self.rows)


def verdict_of(row: Row) -> str:
    """As people read it. JSON has the gate's own word."""
    if is_slightly_worse(row):
        return "slightly worse"
    return "not measured" if row.verdict == "missing" else row.verdict or "not gated"


class _Figure(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def region(self) -> str | None: ...


def figure_name(figure: _Figure, of_its_test: Iterable[_Figure]) -> str:
    """With its region, if the test has several."""
    several = any(other.region != figure.region for other in of_its_test)
    return f"{figure.name} in {figure.region}" if several and figure.region else figure.name


def weighed(change: float, *, extra: bool) -> float:
    """Extra figures often repeat a named one's change, so one stands for its test only if twice as great."""
    return change / 2 if extra else change


def worst_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (_RANK[row.verdict], -_size(row)))


def costliest_first(measurements: Iterable[Measurement]) -> list[Measurement]:
    """By the first figure that a test names. Like figures go together, after those not counted."""
    named = [(each, [r for r in each.readings if not r.incidental] or each.readings) for each in measurements]
    uses = Counter(readings[0].name for _, readings in named if readings)

    def place(readings: Sequence[Reading]) -> tuple[int, str, float]:
        if not readings or any(each.value is None for each in readings):
            return -len(named) - 1, "", 0
        return -uses[readings[0].name], readings[0].name, -(readings[0].value or 0)

    return [each for each, _ in sorted(named, key=lambda pair: place(pair[1]))]


def reported_rows(outcome: Outcome) -> list[Row]:
    """A figure is not called new if its test is red because the baseline's revision could not run it."""
    statuses = outcome.comparison.base.statuses
    unrunnable = {
        test: cause
        for test, cause, _ in outcome.accounts.uncompared
        if test in statuses and statuses[test].kind == "unrunnable"
    }
    return [
        replace(row, verdict="not-comparable", reason=unrunnable[row.test])
        if row.verdict == "new" and row.test in unrunnable and not row.extra
        else row
        for row in outcome.comparison.rows
    ]


def compared_tests(outcome: Outcome) -> list[ComparedTest]:
    """The worst first."""
    return sorted(
        _tests(outcome),
        key=lambda each: (not each.fails, STATUSES.index(each.status), -sum(map(_size, each.rows[:1]))),
    )


def count_statuses(outcome: Outcome) -> Counter[str]:
    return Counter(test.status for test in _tests(outcome))


def _tests(outcome: Outcome) -> Iterator[ComparedTest]:
    uncompared = {each.test: each for each in outcome.accounts.uncompared}
    removed = set(outcome.accounts.removed)
    rows: defaultdict[str, list[Row]] = defaultdict(list, {test: [] for test in uncompared})
    for row in reported_rows(outcome):
        rows[row.test].append(row)
    for test, its_rows in rows.items():
        if len(its_rows) > 1:
            its_rows.sort(key=_precedence)
        yield ComparedTest(test, tuple(its_rows), uncompared.get(test), test in removed)


def _precedence(row: Row) -> tuple[bool, int, float]:
    """A figure that was compared says more of its test than one that was added or dropped."""
    if is_slightly_worse(row):
        return True, -1, -_size(row)
    if not row.moved:
        return True, 3 * row.extra + {"unchanged": 0, None: 2}.get(row.verdict, 1), 0
    return False, 2 * _RANK[row.verdict] + bool(row.reason), -weighed(_size(row), extra=row.extra)


def _size(row: Row) -> float:
    if row.change is None:
        return math.inf if row.verdict == "regressed" or (row.moved and not row.reason) else 0.0
    return abs(row.change)
