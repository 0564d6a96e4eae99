"""Subtracting the cost of measuring, with a warning where that cost is larger than what was measured."""

from collections.abc import Iterable, Mapping

from pytest_pmu.events.extras import default_tolerance
from pytest_pmu.model import Note, Number, Reading, Tally

_NEGLIGIBLE_COST = 100  # a few system calls or breakpoint hits, which are the same every time


def without_own_cost(tally: Tally, costs: Mapping[str, Number]) -> Tally:
    """The tally with each event's cost subtracted, down to 0 at the least."""
    readings = tuple(
        reading._replace(value=max(0, reading.value - cost))
        if reading.value is not None and (cost := costs.get(reading.name))
        else reading
        for reading in tally.readings
    )
    return tally._replace(readings=readings, notes=tally.notes + own_cost_notes(readings, costs))


def own_cost_notes(readings: Iterable[Reading], costs: Mapping[str, Number]) -> tuple[Note, ...]:
    """A warning if what has been subtracted from these readings was more than what is left."""
    names = [
        reading.name
        for reading in readings
        if reading.value is not None
        and max(reading.value, _NEGLIGIBLE_COST) < costs.get(reading.name, 0)
        and not default_tolerance(reading.name)  # whose slack is far above this cost
    ]
    if not names:
        return ()
    return (
        Note(
            "too-short",
            f"measuring cost more {', '.join(names)} than the region itself. That cost is subtracted, "
            "but it varies a little, so measure more work at a time",
        ),
    )
