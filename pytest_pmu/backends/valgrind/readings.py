"""From the columns that an engine counted to the readings of a pass's events."""

from collections.abc import Mapping
from typing import Any

from pytest_pmu.backends.allocator import NOISE_OF_A_HASHED_ADDRESS
from pytest_pmu.backends.valgrind.columns import ADDRESSES_HASHED, ASKED_TO_WAIT, COLUMNS, ELAPSED
from pytest_pmu.events.event import Event, Pass, not_counted
from pytest_pmu.events.extras import BLOCKED
from pytest_pmu.model import Note, Reading, Tally

ONLY_OUR_TOOL = (
    "callgrind cannot count it. `pytest-pmu doctor` says what pytest-pmu's own tool needs; "
    "if the baseline was counted by callgrind, record it anew."
)

# In code that waits for a time, the clock decides some branches. Two asyncio timers moved a count by 8,600.
_NOISE_OF_TIMERS = 10_000


def tally_of(
    groups: Pass,
    raw: Mapping[str, int],
    adjusted: Mapping[str, int],
    raw_profile: tuple[Any, ...],
    notes: tuple[Note, ...] = (),
    reasons: Mapping[str, str | None] = {},
) -> Tally:
    """`adjusted` has a fixed cost in place of what the C library's allocator did.

    `reasons` say why some events are not counted.
    """
    readings = tuple(
        _reading(event, raw, adjusted, reasons.get(event.generic))
        for group in groups
        for event in group.events
    )
    return Tally(readings, notes, raw_profile=raw_profile, work=adjusted["Ir"])


def _reading(
    event: Event, raw: Mapping[str, int], adjusted: Mapping[str, int], reason: str | None
) -> Reading:
    columns = COLUMNS[event.generic]
    if reason or (event.source not in ("hardware", "allocator") and ELAPSED not in raw):
        return Reading(event.name, None, reason or ONLY_OUR_TOOL, event.kind, event.unit, "valgrind")
    value, unadjusted = sum(map(adjusted.__getitem__, columns)), sum(map(raw.__getitem__, columns))
    noise = None
    if event.generic == "instructions":
        of_timers = _NOISE_OF_TIMERS if raw.get(ASKED_TO_WAIT) else 0
        noise = NOISE_OF_A_HASHED_ADDRESS * raw[ADDRESSES_HASHED] + of_timers or None
    elif event.generic == BLOCKED:
        # A wait until some moment is shorter by the work before it, whose time depends on the machine.
        unadjusted, noise = raw[ASKED_TO_WAIT], min(value, max(0, raw[ELAPSED] - value)) or None
    return Reading(event.name, value, None, event.kind, event.unit, "valgrind", unadjusted, noise=noise)


def uncounted(groups: Pass, reason: str) -> Tally:
    return Tally(not_counted("valgrind", groups, reason))
