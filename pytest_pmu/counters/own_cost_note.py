"""The warning for a region that is smaller than the cost of measuring it."""

from collections.abc import Iterable, Mapping

from pytest_pmu.model import Note, Number, Reading

_NEGLIGIBLE_COST = 100  # a few system calls or breakpoint hits, which are the same every time


def own_cost_notes(readings: Iterable[Reading], costs: Mapping[str, Number]) -> tuple[Note, ...]:
    """A warning if what has been subtracted from these readings was more than what is left."""
    names = [
        reading.name
        for reading in readings
        if reading.value is not None and max(reading.value, _NEGLIGIBLE_COST) < costs.get(reading.name, 0)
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
