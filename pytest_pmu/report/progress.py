"""What a long run is measuring and how much is left, as one line."""

from collections import defaultdict
from itertools import islice
from typing import Literal, NamedTuple

from pytest_pmu.report.text import columns, printable, shortened

Activity = Literal["measuring", "measuring again", "profiling", "rerunning for the tracer", "nothing"]
_LEAST_TIMED = 2.0  # seconds, before an estimate is given
_NARROWEST_ID = 20


class Step(NamedTuple):
    """The start of some work on one test."""

    activity: Activity
    test: str
    total: int = 0
    """How many tests get this work in one go. 0 if it is this test's alone."""
    batch: str = ""
    """Tells apart the goes at one activity."""
    of_baseline: bool = False


class Tracker:
    """Follows the steps of all of a run's processes."""

    def __init__(self) -> None:
        self._starts: defaultdict[tuple[object, ...], dict[str, float]] = defaultdict(dict)
        self._latest: Step | None = None
        self._counted: Step | None = None
        """The latest step that has a total."""

    def add(self, step: Step, now: float) -> None:
        self._latest = step
        if step.total:
            self._counted = step
            self._starts_of(step).setdefault(step.test, now)

    def line(self, now: float, width: int) -> str:
        """Empty while nothing is being measured."""
        if self._latest is None or self._latest.activity == "nothing":
            return ""
        words = [f"pmu: {self._latest.activity}" + (" on the baseline" if self._latest.of_baseline else "")]
        if self._counted:
            starts, total = self._starts_of(self._counted).values(), self._counted.total
            words.append(f"{len(starts):,} of {max(total, len(starts)):,}")
            # The first test also pays for starting the measuring process.
            second, last = next(islice(starts, 1, None), now), next(reversed(starts))
            if len(starts) > 2 and last - second >= _LEAST_TIMED:
                each = (last - second) / (len(starts) - 2)
                left = each * (total - len(starts)) + max(each - (now - last), 0)
                words += [f"about {_duration(left)} left"] if left >= 1 else []
        head = ", ".join(words)
        room = width - columns(head) - 2
        return (
            f"{head}: {shortened(printable(self._latest.test), room)}"
            if room >= _NARROWEST_ID
            else head[:width]
        )

    def _starts_of(self, step: Step) -> dict[str, float]:
        return self._starts[step.activity, step.batch, step.of_baseline]


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
