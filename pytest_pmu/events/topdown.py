"""Groups Intel's top-down events behind `slots`, because the kernel accepts them in no other way."""

from collections.abc import Sequence

from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Event, EventGroup

_SLOTS = 0x0400
_SHARES = range(0x8000, 0x8800, 0x100)


def led_by_slots(groups: Sequence[EventGroup], catalog: EventCatalog) -> tuple[EventGroup, ...]:
    """The groups with each ungrouped top-down event moved behind `slots`, which is added if need be."""
    result = list(groups)
    alone = [group.events[0] for group in groups if len(group.events) == 1]
    shares = [event for event in alone if _config(event) in _SHARES]
    for pmu, modifiers in dict.fromkeys(map(_place, shares)):
        if not any("slots" in device.alias_names for device in catalog.devices.named(pmu)):
            continue
        members = [event for event in shares if _place(event) == (pmu, modifiers)]
        leaders = [event for event in alone if _config(event) == _SLOTS and _place(event) == (pmu, modifiers)]
        leader = leaders[0] if leaders else catalog.parse(f"{pmu}/slots/{modifiers}")[0].events[0]
        if not leaders and any(leader.name == event.name for group in groups for event in group.events):
            continue  # it leads a group of the user's, and no event may be there twice
        moved = [EventGroup((event,)) for event in (leader, *members)]
        first = min(result.index(group) for group in moved if group in result)
        result[first:] = [EventGroup((leader, *members)), *(g for g in result[first:] if g not in moved)]
    return tuple(result)


def _config(event: Event) -> int | None:
    on_one_core = event.source == "hardware" and len(event.encodings) == 1 and not event.generic
    return event.encodings[0].attr["config"] if on_one_core else None


def _place(event: Event) -> tuple[str, str]:
    return event.encodings[0].pmu, event.modifiers
