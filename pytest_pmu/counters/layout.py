"""From the groups that a user named to the groups that the kernel is asked for."""

import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_pmu.counters import probe, reasons, settings
from pytest_pmu.counters.group import Attr, GroupTemplate
from pytest_pmu.events.event import Encoding, Event, EventGroup
from pytest_pmu.model import Note

UNCORE_GROUP = (
    "a group of only uncore events cannot be scheduled together, because each device counts on its own. "
    "Name the events without braces"
)


@dataclass(slots=True)
class Layout:
    """How a pass's events are counted. An event's index is its position in the order of naming."""

    events: list[Event] = field(default_factory=list)
    group_numbers: list[int] = field(default_factory=list)
    encodings: list[str] = field(default_factory=list)
    templates: list[GroupTemplate] = field(default_factory=list)
    usage: dict[int, str] = field(default_factory=dict)
    """The field of `Usage` for each event that comes from the kernel's accounting."""
    reasons: dict[int, str] = field(default_factory=dict)
    """Why each of the events that cannot be counted is left out."""
    notes: list[Note] = field(default_factory=list)
    counts_calls: bool = False


_layouts: dict[tuple[EventGroup, ...], Layout] = {}
_MOST_REMEMBERED = 256


def lay_out(groups: Sequence[EventGroup]) -> Layout:
    key = tuple(groups)
    layout = _layouts.get(key)
    if layout is None:
        layout = _Builder().build(key)
        if not layout.reasons:  # a refusal may be temporary, so try again next time
            if len(_layouts) >= _MOST_REMEMBERED:
                _layouts.clear()
            _layouts[key] = layout
    return layout


def is_uncore_group(group: EventGroup) -> bool:
    return len(group.events) > 1 and all(event.source == "uncore" for event in group.events)


def split_warning(group: EventGroup) -> str | None:
    if len({event.source == "uncore" for event in group.events}) == 1:
        return None
    return f"{group.spec} mixes core and uncore events, which cannot share a group: each counts alone"


class _Builder:
    def __init__(self) -> None:
        self._layout = Layout()
        self._shared: dict[str, GroupTemplate] = {}
        self._opened: dict[int, tuple[tuple[Encoding, Attr], ...]] = {}
        self._next_number = 0

    def build(self, groups: Iterable[EventGroup]) -> Layout:
        layout = self._layout
        for group in groups:
            indexes = [self._add_event(event) for event in group.events]
            if is_uncore_group(group):
                layout.reasons.update(dict.fromkeys(indexes, UNCORE_GROUP))
            elif warning := split_warning(group):
                layout.notes.append(Note("group-split", warning))
                self._add_apart(indexes)
            else:
                self._add_together(indexes)
        return layout

    def _add_event(self, event: Event) -> int:
        layout, access = self._layout, probe.access(event)
        index = len(layout.events)
        layout.events.append(event)
        layout.counts_calls |= event.source == "calls"
        layout.group_numbers.append(self._next_number)
        layout.encodings.append(access.usage or settings.describe(event, access.opened))
        if access.reason:
            layout.reasons[index] = access.reason
        elif access.usage:
            layout.usage[index] = access.usage
        else:
            self._opened[index] = access.opened
        return index

    def _add_apart(self, indexes: Sequence[int]) -> None:
        for index in indexes:
            self._add_together([index])

    def _add_together(self, indexes: Sequence[int]) -> None:
        layout = self._layout
        for index in indexes:
            layout.group_numbers[index] = self._next_number
        self._next_number += 1
        indexes = [index for index in indexes if index in self._opened]
        hardware = [index for index in indexes if layout.events[index].source == "hardware"]
        pmus = {encoding.pmu for index in hardware for encoding, _ in self._opened[index]}
        hybrid = len(pmus - {""}) > 1
        # Software members join the hardware's group, unless there is one group for each kind of core.
        sharing = ("hardware",) if hybrid or not hardware else ("hardware", "software", "tracepoint")
        members = [index for index in indexes if layout.events[index].source in sharing]
        for index in indexes:
            if index not in members:
                self._add_without_core_counter(index)
        if members:
            self._add_to_cores(members, hybrid)

    def _add_without_core_counter(self, index: int) -> None:
        source = self._layout.events[index].source
        for encoding, attr in self._opened[index]:
            if source in ("software", "tracepoint"):
                # These never wait for a counter, so one group serves them all with one read.
                template = self._shared_template(source, GroupTemplate(source))
            else:
                template = GroupTemplate(source, encoding.pmu, encoding.cpus)
                self._layout.templates.append(template)
            template.members.append(attr)
            template.slots.append(index)

    def _shared_template(self, key: str, new: GroupTemplate) -> GroupTemplate:
        if self._shared.setdefault(key, new) is new:
            self._layout.templates.append(new)
        return self._shared[key]

    def _add_to_cores(self, indexes: Sequence[int], hybrid: bool) -> None:
        layout = self._layout
        by_pmu: dict[str, GroupTemplate] = {}
        for index in indexes:
            event = layout.events[index]
            for encoding, attr in self._opened[index]:
                topdown = settings.is_topdown_metric(event, attr) or settings.is_slots(event, attr)
                new = GroupTemplate("hardware")
                if topdown and len(indexes) == 1:  # one `slots` counter serves all with these modifiers
                    template = self._shared_template(f"topdown {encoding.pmu}:{event.modifiers}", new)
                else:
                    template = by_pmu.setdefault(encoding.pmu if hybrid else "", new)
                if event.source == "hardware":
                    template.pmu = encoding.pmu or template.pmu
                    template.cpus = encoding.cpus or template.cpus
                _add_member(template, index, event, attr)
        reason = next(filter(None, map(self._why_not_together, by_pmu.values())), None)
        if reason is None:
            layout.templates += by_pmu.values()
        elif len(indexes) > 1 and any("W" in layout.events[index].modifiers for index in indexes):
            self._add_apart(indexes)  # perf's weak group
        else:
            layout.reasons.update(dict.fromkeys(indexes, reason))

    def _why_not_together(self, template: GroupTemplate) -> str | None:
        size = len(template.indexes)
        if size == 1:
            return None
        try:
            return reasons.never_scheduled(size) if probe.run([template]) is None else None
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOSPC, errno.E2BIG):  # each of them opens alone
                return reasons.never_scheduled(size)
            return reasons.explain(error, self._layout.events[template.indexes[0]])


def _add_member(template: GroupTemplate, index: int, event: Event, attr: Attr) -> None:
    """Intel's top-down events must follow `slots`, which is put in front if it was not named."""
    members, slots = template.members, template.slots
    if settings.is_slots(event, attr):
        replaced = 1 if slots[:1] == [None] else 0
        members[:replaced], slots[:replaced] = [attr], [index]
        return
    if settings.is_topdown_metric(event, attr):
        leader = settings.slots_for(attr)
        if not members or members[0].get("config") != leader["config"]:
            members.insert(0, leader)
            slots.insert(0, None)
    members.append(attr)
    slots.append(index)
