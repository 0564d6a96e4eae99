"""Holding a test's counts against its clock and memory, so that its rows say one true thing, once."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_pmu.events.extras import (
    BLOCKED,
    CPU_TIME,
    ESTIMATE,
    PARTS,
    PEAK,
    RSS,
    WALL_TIME,
    WORK,
    is_native,
    is_native_time,
)
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.model import Measurement, Note, Row

# How many times its own change a row may account for in another. More once it is accepted, or the next run
# could fail on a row that the printed `Pmu-Accept` line does not name.
_ACCOUNTS_FOR = {"regressed": 2, "improved": 2, "accepted": 3}
# More time than this for each of a count's steps has another cause, such as a wait or the kernel.
_MOST_NS_FOR = {"instructions": 1, "bytecodes": 100}
_BEFORE_THE_TEST = ("import", "setup")
_NOTABLE_RISE_OF_ESTIMATE = 0.1
_UNCOUNTED = (
    "a process that was started outside the region does some of its work, which is not counted. Gate its "
    "cpu-time, which takes --pmu-against, or say children=False to gate this process alone"
)


def reconciled(rows: Sequence[Row], measurements: Sequence[Measurement]) -> list[Row]:
    """The rows of one test, with its measurements on today's side."""
    clocks = {row.region: row for row in rows if row.name == CPU_TIME}
    rows = without_repeats([_settled_by(clocks.get(row.region), row) for row in rows])
    notes = {(each.region, note.code): note.text for each in measurements for note in each.notes}
    is_timed = any(is_native_time(row.name) and row.tolerance for row in rows)
    for at, row in enumerate(rows):
        if cause := notes.get((row.region, "not-timed")):
            rows[at] = _not_compared(row, cause)
        elif (row.region, "uncounted-work") in notes and not is_timed:
            rows[at] = _not_compared(row, _UNCOUNTED)
        elif row.verdict == "improved" and (row.region, "lazy-result") in notes:
            rows[at] = replace(row, verdict="unchanged", culprits=())
    if worse := next(filter(_says_worse, rows), None):
        return [_not_improved(row, worse) for row in rows]
    faster = {row.region: row for row in rows if row.name == WALL_TIME and _is_beyond_noise(row, -1)}
    return [_with_time(row, faster[row.region]) if row.region in faster else row for row in rows]


def fails_within_noise(row: Row) -> bool:
    """Whether a count fails only because its rise is too large for any noise to excuse."""
    is_work = row.name.partition(":")[0] in WORK
    return is_work and row.verdict == "regressed" and 0 < (row.change or 0) <= (row.noise or 0)


def _settled_by(clock: Row | None, row: Row) -> Row:
    """Threads that race can multiply a count by chance. A real rise of that size would show in the clock."""
    if not (clock and clock.verdict in ("unchanged", "improved") and fails_within_noise(row)):
        return row
    if (row.change or 0) <= (clock.detectable or math.inf):
        return row
    return replace(row, verdict="inconclusive")


def without_repeats(rows: Sequence[Row]) -> list[Row]:
    """A native figure gets no verdict if its change follows from one that another row reports."""
    rows = list(rows)
    native = [at for at, row in enumerate(rows) if is_native(row.name) and row.verdict and _has_moved(row)]
    causes = [row for row in rows if not is_native(row.name)]
    for at in sorted(native, key=lambda at: _precedence(rows[at])):
        if rows[at].extra and any(_follows(rows[at], cause) for cause in causes):
            rows[at] = replace(rows[at], verdict=None, acceptance=None, notes=(), culprits=())
        causes.append(rows[at])
    return rows


def _precedence(row: Row) -> tuple[int, float]:
    """The narrowest part first. `wall-time` comes before `cpu-time` only where that cannot account for it."""
    part, figure = part_and_figure(row.name)
    weight = 1 / _ACCOUNTS_FOR["regressed"] if figure == WALL_TIME else 1
    return [*PARTS, "mean"].index(part), -weight * abs(_difference(row))


def _difference(row: Row) -> float:
    return (row.new or 0) - (row.base or 0)


def _has_moved(row: Row) -> bool:
    if row.base is None or row.new is None:
        return False
    return row.moved or abs(row.change or 0) > abs(row.allowed or 0) / 3


def _follows(row: Row, cause: Row) -> bool:
    if cause.verdict not in _ACCOUNTS_FOR or _difference(cause) * _difference(row) <= 0:
        return False
    allowance = abs(row.allowed or 0) * (row.base or 0)
    return abs(_difference(row)) <= _ACCOUNTS_FOR[cause.verdict] * abs(_share_of(row, cause)) + allowance / 2


def _share_of(row: Row, cause: Row) -> float:
    """How much of a change in the row the cause's change would make."""
    (part, figure), (its_part, its_figure) = part_and_figure(row.name), part_and_figure(cause.name)
    if part != its_part and (part in _BEFORE_THE_TEST or its_part in _BEFORE_THE_TEST):
        return 0
    if its_part.startswith("first") and not part.startswith("first") and row.unit == "ns":
        return 0
    if part in ("", "first") and row.region != cause.region:
        return 0
    if (work := its_figure.partition(":")[0]) in WORK and row.unit == "ns":
        if abs(cause.change or math.inf) <= (cause.noise or 0):
            return 0
        return min(abs((row.base or 0) * (cause.change or 0)), abs(_difference(cause)) * _MOST_NS_FOR[work])
    is_alike = row.unit == cause.unit == "ns" or (figure == RSS and its_figure in (RSS, PEAK))
    return _difference(cause) if is_alike else 0


def _is_beyond_noise(row: Row, direction: int) -> bool:
    return bool(row.tolerance) and row.noise is not None and direction * (row.change or 0) > row.noise


def _says_worse(row: Row) -> bool:
    if row.name == ESTIMATE:  # with a stored baseline, it stands in for the clock
        return (row.change or 0) > _NOTABLE_RISE_OF_ESTIMATE
    if is_native_time(row.name) and _is_beyond_noise(row, 1):
        return True
    is_cost = is_native(row.name) or row.name in (PEAK, BLOCKED)
    return is_cost and row.verdict in ("regressed", "accepted") and _difference(row) > 0


def _not_improved(row: Row, worse: Row) -> Row:
    if row.verdict != "improved":
        return row
    notes = () if row.extra else (Note("not-improved", f"{row.name} fell, but {worse.name} rose"),)
    return replace(row, verdict="unchanged", notes=(*row.notes, *notes), culprits=())


def _with_time(row: Row, time: Row) -> Row:
    if not (row.fails and row.name.partition(":")[0] in WORK and time.change):
        return row
    text = f"it takes less time all the same: {time.name} fell by {-time.change:.0%}"
    return replace(row, notes=(*row.notes, Note("faster", text)))


def _not_compared(row: Row, cause: str) -> Row:
    if row.verdict not in ("unchanged", "improved", "inconclusive"):
        return row
    notes = row.notes if row.extra or row.evidence else (*row.notes, Note("not-compared", cause))
    return replace(row, verdict="unchanged", notes=notes, culprits=())
