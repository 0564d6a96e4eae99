"""From the columns that an engine counted to the readings of a pass's events."""

from collections.abc import Mapping
from typing import Any

from pytest_pmu.backends.valgrind.columns import ADDRESSES_HASHED, COLUMNS
from pytest_pmu.events.event import Pass, not_counted
from pytest_pmu.model import Note, Reading, Tally

# How often such hashes collide depends on where the objects lie, and shifting the heap moves none that
# already exist. Across checkouts, a dict of such objects was seen to vary by 7 instructions a key.
_NOISE_OF_A_HASHED_ADDRESS = 10


def tally_of(
    groups: Pass,
    raw: Mapping[str, int],
    adjusted: Mapping[str, int],
    raw_profile: tuple[Any, ...],
    notes: tuple[Note, ...] = (),
) -> Tally:
    """`adjusted` has a fixed cost in place of what the C library's allocator did."""
    collisions = _NOISE_OF_A_HASHED_ADDRESS * raw[ADDRESSES_HASHED]
    readings = tuple(
        Reading(
            event.name,
            sum(adjusted[column] for column in COLUMNS[event.generic]),
            kind=event.kind,
            backend="valgrind",
            raw=sum(raw[column] for column in COLUMNS[event.generic]),
            noise=collisions if collisions and event.generic == "instructions" else None,
        )
        for group in groups
        for event in group.events
    )
    return Tally(readings, notes, raw_profile=raw_profile, work=adjusted["Ir"])


def uncounted(groups: Pass, reason: str) -> Tally:
    return Tally(not_counted("valgrind", groups, reason))
