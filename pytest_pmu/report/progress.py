"""What a long run is measuring and how much is left, as one line."""

from itertools import islice

from pytest_pmu.report.text import columns, printable, shortened

_LEAST_TIMED = 2.0  # seconds, before an estimate is given
_NARROWEST_ID = 20


class Tracker:
    """Follows one activity at a time, such as "measuring again", through the tests that get it."""

    def __init__(self) -> None:
        self._activity, self._total, self._test = "", 0, ""
        self._starts: dict[str, float] = {}

    def add(self, activity: str, test: str, total: int, now: float) -> None:
        """Work on a test begins."""
        begins_anew = test in self._starts and test != self._test
        if begins_anew or (activity, total) != (self._activity, self._total):
            self._starts = {}
        self._activity, self._total, self._test = activity, total, test
        self._starts.setdefault(test, now)

    def line(self, now: float, width: int) -> str:
        """Empty while nothing has been measured."""
        if not (starts := self._starts.values()):
            return ""
        words = [f"pmu: {self._activity}", f"{len(starts):,} of {max(self._total, len(starts)):,}"]
        # The first test also pays for starting the measuring process.
        second, last = next(islice(starts, 1, None), now), next(reversed(starts))
        if len(starts) > 2 and last - second >= _LEAST_TIMED:
            each = (last - second) / (len(starts) - 2)
            left = each * (self._total - len(starts)) + max(each - (now - last), 0)
            if left >= 1:
                words.append(f"about {_duration(left)} left")
        head = ", ".join(words)
        room = width - columns(head) - 2
        if room < _NARROWEST_ID:
            return head[:width]
        return f"{head}: {shortened(printable(self._test), room)}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
