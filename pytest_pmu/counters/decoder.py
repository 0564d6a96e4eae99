"""Turning two snapshots of the counters into readings. It needs no descriptor, so it can be done later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_pmu.counters import settings
from pytest_pmu.counters.group import GroupTemplate, Place, difference
from pytest_pmu.counters.layout import Layout
from pytest_pmu.counters.preexisting_children import preexisting_child_notes
from pytest_pmu.counters.usage import Usage, used
from pytest_pmu.events.event import Event
from pytest_pmu.model import Note, Number, Reading, Tally
from pytest_pmu.unpatched import os

# The groups for two kinds of core are read one after the other, so their times never add up exactly.
_HYBRID_SKEW_NS = 100_000
_OTHER_PROGRAM = (
    "the region executed another program, in which calls cannot be counted. "
    "Attach to it with pid=, or say children=False to count this process alone"
)

GroupReads = Sequence[tuple[GroupTemplate, bytes]]


class ThreadSnapshot(NamedTuple):
    """Each thread's own counters at one moment, by thread id."""

    names: Mapping[int, str]
    alive: Mapping[int, GroupReads]
    ended: Mapping[int, GroupReads] = {}
    """The threads that have ended since the span began, each with the counts of its whole life."""
    started: frozenset[int] = frozenset()
    complete: bool = True
    """No thread can have gone unnoticed."""


class Snapshot(NamedTuple):
    """The counters at one moment."""

    reads: Sequence[bytes]
    """One for each of the decoder's entries."""
    usage: Usage | None = None
    preexisting: Mapping[int, int] | None = None
    """The CPU time of each child process that is older than the counters."""
    failure: str | None = None
    """Why a span that starts or ends here is not counted."""
    threads: ThreadSnapshot | None = None
    programs: int = 0
    """The nanoseconds for which executed programs have run, where calls are counted."""


@dataclass(slots=True)
class RawCount:
    """What one event counted on one thread, CPU or device."""

    raw: int
    enabled: int
    running: int

    def add_other_cores(self, other: "RawCount") -> None:
        """Adds the same thread's count on another kind of core. Running times add up; enabled ones do not."""
        self.raw += other.raw
        self.enabled = min(self.enabled, other.enabled)
        self.running += other.running
        if self.enabled - self.running <= min(_HYBRID_SKEW_NS, self.running):
            self.enabled = self.running


def estimate(parts: Sequence[RawCount]) -> int | None:
    """The count, scaled up for the time off a counter. None if there was never time on one."""
    if all(part.running >= part.enabled for part in parts):
        return sum(part.raw for part in parts)
    ran = [part for part in parts if part.running]
    if not ran:
        return None
    scaled = sum(part.raw * part.enabled // part.running for part in ran)
    return scaled * sum(part.enabled for part in parts) // sum(part.enabled for part in ran)


@dataclass(slots=True)
class CounterDecoder:
    """Knows which group a meter has open in which place, and so what its reads mean."""

    layout: Layout
    entries: list[tuple[GroupTemplate, Place]] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    """Why an event is not counted, by its index."""
    notes: list[Note] = field(default_factory=list)
    whole_cpus: bool = False
    if_idle: str | None = None
    """The reason to give if no counter was ever enabled. None if that is simply a count of 0."""

    def raw_counts(self, before: Sequence[bytes], after: Sequence[bytes]) -> dict[int, list[RawCount] | None]:
        """The counts between two sets of reads, by event index. None if the event's group was not read."""
        found: dict[int, dict[object, RawCount]] = {}
        unread: list[int] = []
        for (template, place), old, new in zip(self.entries, before, after, strict=False):
            if not (old and new):
                unread += template.indexes
                continue
            enabled, running, *counts = difference(old, new)
            if len(self.entries) == 1 == len(counts) and (only := template.slots[0]) is not None:
                return {only: [RawCount(counts[0], enabled, running)]}
            totals: dict[int, int] = {}
            for index, count in zip(template.slots, counts, strict=True):
                if index is not None:
                    totals[index] = totals.get(index, 0) + count
            key = place if template.source == "hardware" else (template, place)
            for index, count in totals.items():
                part = RawCount(count, enabled, running)
                first = found.setdefault(index, {}).setdefault(key, part)
                if first is not part:
                    first.add_other_cores(part)
        return {index: list(parts.values()) for index, parts in found.items()} | dict.fromkeys(unread)

    def tally(self, before: Snapshot, after: Snapshot) -> Tally:
        parts = self.raw_counts(before.reads, after.reads)
        readings, notes = [], list(self.notes)
        for index, event in enumerate(self.layout.events):
            outcome: Sequence[RawCount] | str
            if reason := self.reasons.get(index) or before.failure or after.failure:
                outcome = reason
            elif event.source == "calls" and before.programs != after.programs:
                outcome = _OTHER_PROGRAM
            elif before.usage and after.usage and index in self.layout.usage:
                change = used(self.layout.usage[index], before.usage, after.usage)
                outcome = change if isinstance(change, str) else [RawCount(change, 0, 0)]
            else:
                outcome = parts.get(index) or self._why_unread(event)
                if self.if_idle and not isinstance(outcome, str) and not any(s.enabled for s in outcome):
                    outcome = self.if_idle
            reading = self._reading(index, event, outcome)
            readings.append(reading)
            if event.source in ("hardware", "uncore"):
                notes += self._notes_on(index, event, reading)
        if before.preexisting and after.preexisting:
            notes += preexisting_child_notes(before.preexisting, after.preexisting)
        return Tally(tuple(readings), tuple(notes))

    def _reading(self, index: int, event: Event, outcome: Sequence[RawCount] | str) -> Reading:
        value: Number | None = None
        raw = None
        enabled = running = 0
        if isinstance(outcome, str):
            reason: str | None = outcome
        else:
            raw = 0
            for part in outcome:
                raw, enabled, running = raw + part.raw, enabled + part.enabled, running + part.running
            count = raw if running == enabled else estimate(outcome)
            value = count if count is None or event.scale == 1 else count * event.scale
            reason = self._why_never_ran(index) if count is None else None
        return Reading(
            event.name,
            value,
            reason,
            event.kind,
            event.unit,
            "perf",
            raw,
            enabled,
            running,
            self.layout.group_numbers[index],
            self.layout.encodings[index],
            self.whole_cpus or event.source == "uncore",
        )

    def _only_cores(self, index: int) -> str | None:
        """The kind of core to which a hardware event is confined, on a CPU that has several."""
        covering = [b for b in self.layout.templates if b.source == "hardware" and index in b.slots]
        if len(covering) == 1 and 0 < len(covering[0].cpus) < (os.cpu_count() or 0):
            return f"{covering[0].pmu} (CPUs {','.join(map(str, covering[0].cpus))})"
        return None

    def _why_never_ran(self, index: int) -> str:
        if cores := self._only_cores(index):
            return f"only {cores} counts it, and the work got no counter there. Set `affinity` to those CPUs"
        return (
            "it opened but never got a counter: the events take turns, and the region ended before this "
            "one's came. Count fewer events at once, or a longer region"
        )

    @staticmethod
    def _why_unread(event: Event) -> str:
        if "D" in event.modifiers:
            return "it is pinned (:D), and no counter was free for it. Pin fewer events"
        return (
            "its counter could not be read. The measured code must not close descriptors that it did not open"
        )

    def _notes_on(self, index: int, event: Event, reading: Reading) -> list[Note]:
        if reading.estimated:
            cores = self._only_cores(index)
            cause = f"only {cores} counts it" if cores else "it shared a counter with other events"
            text = f"{event.name} is an estimate from {reading.ratio:.0%} of the time: {cause}"
            return [Note("estimate", text)]
        if reading.value == 0 and reading.running and not settings.is_generic(event.encodings[0].attr):
            text = f"{event.name} read 0, as an event code that the hardware does not implement also does"
            return [Note("read-zero", text)]
        return []
