"""From the columns that the tool counted to the readings of a pass's events."""

from collections.abc import Mapping

from pytest_pmu.backends.allocator import NOISE_OF_A_HASHED_ADDRESS, noise_of_type_cache
from pytest_pmu.backends.valgrind.columns import (
    ADDRESSES_HASHED,
    ASKED_TO_WAIT,
    COLUMNS,
    ELAPSED,
    SYNCED,
    UNSTEERED,
)
from pytest_pmu.events.event import Event, Pass, not_counted
from pytest_pmu.events.extras import BLOCKED
from pytest_pmu.model import Reading, Tally

# In code that waits for a time, the clock decides some branches. Two asyncio timers moved a count by 8,600.
_NOISE_OF_TIMERS = 10_000


def readings_of(
    groups: Pass, counts: Mapping[str, int], reasons: Mapping[str, str | None]
) -> tuple[Reading, ...]:
    """`reasons` say why some events are not counted."""
    events = (event for group in groups for event in group.events)
    return tuple(_reading(event, counts, reasons.get(event.generic)) for event in events)


def _reading(event: Event, counts: Mapping[str, int], reason: str | None) -> Reading:
    if reason:
        return Reading(event.name, None, reason, event.kind, event.unit, "valgrind")
    value = raw = sum(counts[column] for column in COLUMNS[event.generic])
    noise = None
    if event.generic == "instructions":
        of_timers = _NOISE_OF_TIMERS if counts[ASKED_TO_WAIT] else 0
        # In large tests, the type cache moved counts by up to 2%.
        of_lookups = noise_of_type_cache(value) + value // 50 if counts[UNSTEERED] else 0
        noise = NOISE_OF_A_HASHED_ADDRESS * max(0, counts[ADDRESSES_HASHED]) + of_timers + of_lookups or None
    elif event.generic == BLOCKED:
        # A wait until some moment is shorter by the work before it, whose time depends on the machine.
        waited = value - counts[SYNCED]
        raw = counts[ASKED_TO_WAIT] + counts[SYNCED]
        noise = min(waited, max(0, counts[ELAPSED] - waited)) or None
    return Reading(event.name, value, None, event.kind, event.unit, "valgrind", raw, noise=noise)


def uncounted(groups: Pass, reason: str) -> Tally:
    return Tally(not_counted("valgrind", groups, reason))
