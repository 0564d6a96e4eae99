"""Whether tests can rely on the PMU. They ask more of it than `Counters`, which may give estimates."""

from functools import cache

from pytest_pmu.counters import probe, reasons
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Event, EventGroup

_known: dict[Event, probe.Access] = {}


def access(event: Event) -> probe.Access:
    """As `probe.access`. A hardware event's answer is kept, so that all tests of a process get the same."""
    if event.source != "hardware":
        return probe.access(event)
    if event not in _known:
        _known[event] = _checked(event)
    return _known[event]


def counts_instructions() -> bool:
    return access(instructions()).reason is None


def _checked(event: Event) -> probe.Access:
    found = probe.access(event)
    if found.reason:
        return found
    # No work has a known count of cycles or misses, so instructions stand for the whole PMU.
    if event != instructions() and access(instructions()).fault:
        return access(instructions())
    if event.kind != "exact":
        return found
    try:
        if any(map(probe.must_wait, lay_out([EventGroup((event,))]).templates)):
            return probe.Access(reason=reasons.never_scheduled(1), fault="busy")
    except OSError as error:
        return probe.Access(reason=reasons.explain(error, event))
    return found


@cache
def instructions() -> Event:
    return EventCatalog().parse("instructions")[0].events[0]
