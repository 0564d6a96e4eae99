"""Everything that one test wants counted, computed and checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_pmu.errors import SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Event, EventGroup
from pytest_pmu.events.names import identity

if TYPE_CHECKING:
    from pytest_pmu.metrics.bound import Bound
    from pytest_pmu.metrics.metric import Metric


@dataclass(frozen=True)
class Request:
    groups: tuple[EventGroup, ...] = ()
    """The named events in order, then those that the metrics and bounds need. None is there twice."""
    metrics: tuple["Metric", ...] = ()
    """Those named, and those that the bounds name."""
    bounds: tuple["Bound", ...] = ()
    together: tuple[frozenset[str], ...] = ()
    """Names of events that are best counted in one pass."""
    derived: tuple[Event, ...] = ()
    """The figures that come from several runs' counts. The `symbol` of each names an event of `groups`."""
    recorded: frozenset[str] = frozenset()
    """The other names in the bounds and metrics, which the test must give to `pmu.record`."""


class EventList:
    """Collects the events that a test names and those that its formulas need, each only once."""

    def __init__(self, catalog: EventCatalog, named: Iterable[EventGroup]) -> None:
        self._catalog = catalog
        self.groups: list[EventGroup] = []
        self._by_identity: dict[str, Event] = {}
        self.by_name: dict[str, Event] = {}
        self.together: list[frozenset[str]] = []
        self.derived: list[Event] = []
        named = list(named)
        derived = [event for group in named for event in group.events if event.source == "derived"]
        named = [EventGroup(tuple(e for e in group.events if e.source != "derived")) for group in named]
        grouped = {_key(event) for group in named if len(group.events) > 1 for event in group.events}
        seen: dict[tuple[str, str], Event] = {}
        for group in named:
            if len(group.events) == 1 and _key(group.events[0]) in grouped:
                continue
            fresh = []
            for event in group.events:
                if (earlier := seen.get(_key(event))) is None:
                    fresh.append(seen.setdefault(_key(event), event))
                elif event.name != event.spec and earlier.spec != event.spec:
                    raise SpecError(f"{earlier.spec} and {event.spec} have the same name. Change one name=.")
            self._add(fresh)
            if len(fresh) < len(group.events) > 1:
                self.together.append(frozenset(seen[_key(event)].name for event in group.events))
        for event in derived:
            self.need(event.spec)

    def need(self, spec: str) -> str:
        """The name of the collected event that counts `spec`. It is added if there is none yet."""
        if spec in self.by_name:
            return spec
        if identity(spec) not in self._by_identity:
            groups = self._catalog.parse(spec)
            if len(groups) > 1:
                raise SpecError(f"{spec!r} is a list of events, and a formula needs one at a time.")
            event = groups[0].events[0]
            if identity(event.name) not in self._by_identity:
                self._add([event])
            spec = event.name
        return self._by_identity[identity(spec)].name

    def request(
        self,
        metrics: tuple["Metric", ...] = (),
        bounds: tuple["Bound", ...] = (),
        recorded: Iterable[str] = (),
    ) -> Request:
        together = [
            *self.together,
            *(frozenset(each.events) for each in metrics if each.definition.constraint != "NO_GROUP_EVENTS"),
            *(frozenset(bound.events) for bound in bounds if len(bound.inputs) > 1),
        ]
        counted = {event.name for group in self.groups for event in group.events}
        several = tuple(
            names for names in dict.fromkeys(each & counted for each in together) if len(names) > 1
        )
        return Request(tuple(self.groups), metrics, bounds, several, tuple(self.derived), frozenset(recorded))

    def _add(self, events: list[Event]) -> None:
        if events and events[0].source == "derived":
            self.derived.append(replace(events[0], symbol=self.need(events[0].symbol)))
        elif events:
            self.groups.append(EventGroup(tuple(events)))
        for event in events:
            self.by_name[event.name] = event
            self._by_identity.setdefault(identity(event.name), event)


def _key(event: Event) -> tuple[str, str]:
    labelled = event.name != event.spec
    return identity(event.name), "" if labelled else "".join(sorted(event.modifiers))
