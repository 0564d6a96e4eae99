"""Keeping estimates out of a test's figures. One that is scaled up from part of the time can be far off."""

from collections.abc import Callable, Mapping

from pytest_pmu.backends.protocol import Meter
from pytest_pmu.model import Reading, Tally


class WithoutEstimates:
    """Another meter, whose estimates are not counted."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.prepare, self.close = meter.prepare, meter.close

    @property
    def begin(self) -> Callable[[], object]:
        return self._meter.begin

    @property
    def end(self) -> Callable[[], object]:
        return self._meter.end

    def collect(self) -> Tally:
        return without_estimates(self._meter.collect())


def without_estimates(tally: Tally) -> Tally:
    """Such readings keep their times, so a `ratio` below 1 still tells that the event lost its counter."""
    if all(reading.running >= reading.enabled for reading in tally.readings):
        return tally
    return tally._replace(
        readings=tuple(map(_unless_partial, tally.readings)),
        notes=tuple(note for note in tally.notes if note.code != "estimate"),
    )


def without_uncalibrated(tally: Tally, lost: Mapping[str, Reading]) -> Tally:
    """`lost` are readings of empty spans. Those events' counts would include the cost of measuring."""
    return tally._replace(readings=tuple(lost.get(reading.name, reading) for reading in tally.readings))


def _unless_partial(reading: Reading) -> Reading:
    if reading.running >= reading.enabled:
        return reading
    reason = (
        f"it had a counter for only {min(reading.ratio, 0.99):.0%} of the time, and no estimate is judged. "
        "Stop other users of the PMU, such as a profiler, or count fewer events at once. "
        "If only one kind of core has the event, set `affinity` to those CPUs"
    )
    return reading._replace(value=None, reason=reason, rounds=(), first=None)
