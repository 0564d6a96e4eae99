"""From the groups that a user named to the groups that the kernel is asked for."""

import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_pmu.counters import probe, reasons, settings
from pytest_pmu.counters.group import pack_group
from pytest_pmu.counters.probe import Attr, Trial
from pytest_pmu.events.event import Encoding, Event, EventGroup
from pytest_pmu.model import Note

UNCORE_GROUP = (
    "a group of only uncore events cannot be scheduled together, because each device counts on its own. "
    "Name the events without braces"
)


@dataclass(slots=True)
class Blueprint:
    """A kernel group, to be opened on each thread or CPU."""

    source: str
    pmu: str = ""
    cpus: tuple[int, ...] = ()
    members: list[Attr] = field(default_factory=list)
    slots: list[int | None] = field(default_factory=list)
    """The index of the event that each member counts for; None for a leader that nobody asked for."""
    rests: bool = False
    """It is switched off between stretches, because it takes a counter or slows the process."""
    _packed: dict[tuple[str, ...], tuple[bytes, ...]] = field(default_factory=dict)

    @property
    def indexes(self) -> list[int]:
        return [index for index in self.slots if index is not None]

    @property
    def trial(self) -> Trial:
        return Trial(self.members, self.cpus, self.source == "uncore")

    def packed(self, flags: tuple[str, ...]) -> tuple[bytes, ...]:
        if flags not in self._packed:
            self._packed[flags] = pack_group(self.members, **dict.fromkeys(flags, 1))
        return self._packed[flags]


@dataclass(slots=True)
class Layout:
    """Events are known by their index in the order in which they were named."""

    events: list[Event] = field(default_factory=list)
    group_numbers: list[int] = field(default_factory=list)
    encodings: list[str] = field(default_factory=list)
    blueprints: list[Blueprint] = field(default_factory=list)
    usage: dict[int, str] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    counts_calls: bool = False


_complete: dict[tuple[EventGroup, ...], Layout] = {}
_MOST_REMEMBERED = 256


def lay_out(groups: Sequence[EventGroup]) -> Layout:
    key = tuple(groups)
    layout = _complete.get(key)
    if layout is None:
        layout = _Builder().build(key)
        if not layout.reasons:  # an obstacle may pass
            if len(_complete) >= _MOST_REMEMBERED:
                _complete.clear()
            _complete[key] = layout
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
        self._shared: dict[str, Blueprint] = {}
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
        # Software members share the hardware's turns, unless there is a turn for each kind of core.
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
                blueprint = self._shared_blueprint(source, Blueprint(source, rests=source == "tracepoint"))
            else:
                blueprint = Blueprint(source, encoding.pmu, encoding.cpus, rests=True)
                self._layout.blueprints.append(blueprint)
            blueprint.members.append(attr)
            blueprint.slots.append(index)

    def _shared_blueprint(self, key: str, new: Blueprint) -> Blueprint:
        if self._shared.setdefault(key, new) is new:
            self._layout.blueprints.append(new)
        return self._shared[key]

    def _add_to_cores(self, indexes: Sequence[int], hybrid: bool) -> None:
        layout = self._layout
        by_pmu: dict[str, Blueprint] = {}
        for index in indexes:
            event = layout.events[index]
            for encoding, attr in self._opened[index]:
                topdown = settings.is_topdown_metric(event, attr) or settings.is_slots(event, attr)
                new = Blueprint("hardware", rests=True)
                if topdown and len(indexes) == 1:  # there is one `slots` counter for them all
                    blueprint = self._shared_blueprint(f"topdown {encoding.pmu}", new)
                else:
                    blueprint = by_pmu.setdefault(encoding.pmu if hybrid else "", new)
                if event.source == "hardware":
                    blueprint.pmu, blueprint.cpus = (
                        encoding.pmu or blueprint.pmu,
                        encoding.cpus or blueprint.cpus,
                    )
                _add_member(blueprint, index, event, attr)
        reason = next(filter(None, map(self._why_not_together, by_pmu.values())), None)
        if reason is None:
            layout.blueprints += by_pmu.values()
        elif len(indexes) > 1 and any("W" in layout.events[index].modifiers for index in indexes):
            self._add_apart(indexes)  # perf's weak group
        else:
            layout.reasons.update(dict.fromkeys(indexes, reason))

    def _why_not_together(self, blueprint: Blueprint) -> str | None:
        size = len(blueprint.indexes)
        if size == 1:
            return None
        try:
            return reasons.never_scheduled(size) if probe.run([blueprint.trial]) is None else None
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOSPC, errno.E2BIG):  # each of them opens alone
                return reasons.never_scheduled(size)
            return reasons.explain(error, self._layout.events[blueprint.indexes[0]])


def _add_member(blueprint: Blueprint, index: int, event: Event, attr: Attr) -> None:
    """Intel's top-down events must follow `slots`, which is put in front if it was not named."""
    members, slots = blueprint.members, blueprint.slots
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
