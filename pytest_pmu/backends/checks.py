"""What `pytest-pmu doctor` asks of a back end: to count work whose size is known."""

from collections.abc import Callable
from typing import NamedTuple

from pytest_pmu.model import Number

Work = Callable[[], object]
Count = Callable[[Work], Number]
"""Runs the work, and returns the back end's count of the event that is being checked."""


class Check(NamedTuple):
    event: str
    what: str = ""
    """The work, in a few words."""
    expected: int = 0
    measure: Callable[[Count], Number] | None = None
    """Does the work and returns its count. None if no work has a known count of this event."""
    below: float = 0.0
    above: float = 0.0
    """How far the count may be off, as fractions of the expected one."""
    name: str = ""
    """What it is listed as, if it checks something other than the event itself."""
    advice: str = ""
    """If given, a count that is off means only more noise, and this says what helps."""


def added_by(amount: int, work_of: Callable[[int], Work]) -> Callable[[Count], Number]:
    """Measures what `amount` more of some work adds, which leaves out the fixed cost of measuring it."""

    def measure(count: Count) -> Number:
        less, more = count(work_of(1)), count(work_of(1 + amount))
        return more - less

    return measure


def repeated(action: Work, times: int) -> Work:
    def repeat() -> None:
        for _ in range(times):
            action()

    return repeat
