"""From two snapshots of the counters to readings. Nothing here holds a descriptor, so it can be done late."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pytest_pmu.counters import reasons, settings
from pytest_pmu.counters.group import difference
from pytest_pmu.counters.layout import Blueprint, Layout
from pytest_pmu.counters.preexisting_children import preexisting_child_notes
from pytest_pmu.counters.usage import Usage, used
from pytest_pmu.events.event import Event
from pytest_pmu.model import Note, Number, Reading, Tally, ThreadRow

if TYPE_CHECKING:
    from pytest_pmu.counters.breakdown import ThreadMarks

# The groups for two kinds of core are read one after the other, so their times never add up exactly.
_HYBRID_SKEW_NS = 100_000
_OTHER_PROGRAM = (
    "the region executed another program, in which calls cannot be counted. "
    "Attach to it with pid=, or say children=False to count this process alone"
)

Place = tuple[int, int]
"""perf_event_open's `pid` and `cpu`."""
CALLER: Place = (0, -1)


class Snapshot(NamedTuple):
    reads: Sequence[bytes]
    """One for each of the ledger's entries."""
    usage: Usage | None = None
    preexisting: Mapping[int, int] | None = None
    """The CPU time of each child process that is older than the counters."""
    fault: str | None = None
    """Why nothing that ends or starts here was counted."""
    threads: "ThreadMarks | None" = None
    programs: int = 0
    """The nanoseconds for which executed programs have run, where calls are counted."""


@dataclass(slots=True)
class Share:
    """What one event counted on one thread, CPU or device."""

    raw: int
    enabled: int
    running: int

    def add_other_cores(self, other: "Share") -> None:
        """A thread is on one kind of core at a time: it was enabled once, and its running times add up."""
        self.raw += other.raw
        self.enabled = min(self.enabled, other.enabled)
        self.running += other.running
        if self.enabled - self.running <= min(_HYBRID_SKEW_NS, self.running):
            self.enabled = self.running


def estimate(shares: Sequence[Share]) -> int | None:
    """The count, scaled up for the time off a counter. None if there was never time on one."""
    if all(share.running >= share.enabled for share in shares):
        return sum(share.raw for share in shares)
    ran = [share for share in shares if share.running]
    if not ran:
        return None
    scaled = sum(share.raw * share.enabled // share.running for share in ran)
    return scaled * sum(share.enabled for share in shares) // sum(share.enabled for share in ran)


def in_units(event: Event, count: int) -> Number:
    return count if event.scale == 1 else count * event.scale


@dataclass(slots=True)
class Ledger:
    """What a meter has open."""

    layout: Layout
    entries: list[tuple[Blueprint, Place]] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    whole_cpus: bool = False
    if_idle: str | None = None
    """What it means if no counter was ever enabled, where that is not simply a count of 0."""
    caller: int = 0
    """The id of the thread that opened the counters, if there are rows for threads."""
    only_thread: tuple[int, str] | None = None
    """The id and name for the one row, if the totals are a single thread's."""

    def shares(self, before: Sequence[bytes], after: Sequence[bytes]) -> dict[int, list[Share] | None]:
        """By event; None for one whose group could not be read."""
        found: dict[int, dict[object, Share]] = {}
        unread: list[int] = []
        for number, ((blueprint, place), old, new) in enumerate(
            zip(self.entries, before, after, strict=False)
        ):
            if not (old and new):
                unread += blueprint.indexes
                continue
            enabled, running, *counts = difference(old, new)
            if len(self.entries) == 1 == len(counts) and (only := blueprint.slots[0]) is not None:
                return {only: [Share(counts[0], enabled, running)]}
            totals: dict[int, int] = {}
            for index, count in zip(blueprint.slots, counts, strict=True):
                if index is not None:
                    totals[index] = totals.get(index, 0) + count
            key = place if blueprint.source == "hardware" else number
            for index, count in totals.items():
                share = Share(count, enabled, running)
                first = found.setdefault(index, {}).setdefault(key, share)
                if first is not share:
                    first.add_other_cores(share)
        return {index: list(shares.values()) for index, shares in found.items()} | dict.fromkeys(unread)

    def tally(self, before: Snapshot, after: Snapshot) -> Tally:
        shares = self.shares(before.reads, after.reads)
        readings, notes = [], list(self.notes)
        for index, event in enumerate(self.layout.events):
            outcome: Sequence[Share] | str
            if reason := self.reasons.get(index) or before.fault or after.fault:
                outcome = reason
            elif event.source == "calls" and before.programs != after.programs:
                outcome = _OTHER_PROGRAM
            elif before.usage and after.usage and index in self.layout.usage:
                change = used(self.layout.usage[index], before.usage, after.usage)
                outcome = change if isinstance(change, str) else [Share(change, 0, 0)]
            else:
                outcome = shares.get(index) or self._why_unread(event)
                if self.if_idle and not isinstance(outcome, str) and not any(s.enabled for s in outcome):
                    outcome = self.if_idle
            reading = self._reading(index, event, outcome)
            readings.append(reading)
            if event.source in ("hardware", "uncore"):
                notes += self._remarks(index, event, reading)
        if before.preexisting and after.preexisting:
            notes += preexisting_child_notes(before.preexisting, after.preexisting)
        rows: tuple[ThreadRow, ...] = ()
        if before.threads and after.threads:
            rows = after.threads.rows_since(before.threads, readings)
        elif self.only_thread:
            values = {r.name: r.value for r in readings if r.value is not None and not r.system_wide}
            rows = (ThreadRow(*self.only_thread, values),)
        return Tally(tuple(readings), tuple(notes), rows)

    def _reading(self, index: int, event: Event, outcome: Sequence[Share] | str) -> Reading:
        value = raw = None
        enabled = running = 0
        if isinstance(outcome, str):
            reason: str | None = outcome
        else:
            raw = 0
            for share in outcome:
                raw, enabled, running = raw + share.raw, enabled + share.enabled, running + share.running
            count = raw if running == enabled else estimate(outcome)
            value = None if count is None else in_units(event, count)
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
        covering = [b for b in self.layout.blueprints if b.source == "hardware" and index in b.slots]
        if len(covering) == 1 and 0 < len(covering[0].cpus) < (os.cpu_count() or 0):
            return f"{covering[0].pmu} (CPUs {','.join(map(str, covering[0].cpus))})"
        return None

    def _why_never_ran(self, index: int) -> str:
        if cores := self._only_cores(index):
            return f"only {cores} counts it, and the work got no counter there. Set `affinity` to those CPUs"
        return (
            f"{reasons.NO_FREE_COUNTER}: the events take turns, and the region ended before this one's came. "
            "Count fewer events at once, or a longer region"
        )

    @staticmethod
    def _why_unread(event: Event) -> str:
        if "D" in event.modifiers:
            return "it is pinned (:D), and no counter was free for it. Pin fewer events"
        return (
            "its counter could not be read. The measured code must not close descriptors that it did not open"
        )

    def _remarks(self, index: int, event: Event, reading: Reading) -> list[Note]:
        if reading.estimated:
            cores = self._only_cores(index)
            cause = f"only {cores} counts it" if cores else "it shared a counter with other events"
            return [
                Note("estimate", f"{event.name} is an estimate from {reading.ratio:.0%} of the time: {cause}")
            ]
        if reading.value == 0 and reading.running and not settings.is_generic(event.encodings[0].attr):
            return [
                Note(
                    "read-zero",
                    f"{event.name} read 0, as an event code that the hardware does not implement also does",
                )
            ]
        return []
