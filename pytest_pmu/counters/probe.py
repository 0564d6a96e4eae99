"""Finding out what the kernel will count, by trying it."""

import ctypes
import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Literal

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import pack_attr
from pytest_pmu.counters import known_work, reasons, settings
from pytest_pmu.counters.group import (
    CALLER,
    PLACEHOLDER,
    Attr,
    GroupTemplate,
    KernelGroup,
    difference,
    pack_group,
)
from pytest_pmu.events.event import ONLY_BACKEND, ONLY_IN_TESTS, Encoding, Event
from pytest_pmu.unpatched import os

_ARM_CODES = {"instructions": 0x08, "cycles": 0x11}
_TEMPORARY_ERRORS = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EBUSY, errno.ENOMEM})
_TURNS = 1_000_000
# A signal, a collection or another thread can add to one trial, and chance can make one right.
_TRIALS, _RIGHT_TRIALS = 7, 3
# A pinned probe displaces others' events, and they return only when the kernel next rotates them.
# By default it does so once a tick, which is 10 ms at the most.
_ROTATION_NS = 11_000_000

Fault = Literal["wrong", "busy"]
"""A PMU that is there, and cannot be relied on: it miscounts known work, or others hold its counters."""


@dataclass(frozen=True, slots=True)
class Access:
    """How an event is counted here: by the kernel's counters, by its accounting, or not at all."""

    opened: tuple[tuple[Encoding, Attr], ...] = ()
    usage: str = ""
    """The field of `usage.Usage` that holds it."""
    reason: str | None = None
    fault: Fault | None = None


_known: dict[Event, Access] = {}
_held: dict[int, int] = {}


def access(event: Event) -> Access:
    """Tries to open the event. The answer is remembered, unless the refusal may be temporary."""
    found = _known.get(event)
    if found is None:
        try:
            found = _probe(event)
        except OSError as error:
            reason = reasons.explain(error, event, system_wide=event.source == "uncore")
            found = Access(reason=reason, fault="busy" if error.errno == errno.EBUSY else None)
            if error.errno in _TEMPORARY_ERRORS:
                return found
        if found.fault != "busy":
            _known[event] = found
    return found


def breakpoint_attr(address: int) -> dict[str, int]:
    return {
        "type": abi.PERF_TYPE_BREAKPOINT,
        "bp_type": abi.HW_BREAKPOINT_X,
        "config1": address,
        "config2": 8 if os.uname().machine == "x86_64" else 4,
        "exclude_kernel": 1,
        "exclude_hv": 1,
    }


def _probe(event: Event) -> Access:
    if event.source in ONLY_BACKEND:
        return Access(reason=f"only the {ONLY_BACKEND[event.source]} back end counts it")
    if event.source in ONLY_IN_TESTS:
        return Access(reason="it is no counter of the kernel's. Name it in a test's pmu marker")
    if syscall.why_unsupported():
        return Access(reason=reasons.why_nothing_opens())
    if event.source == "tool":
        return Access(usage=event.generic or event.name)
    if event.source == "calls":
        # Any address will do: the function is looked up when it is counted, by when its library is loaded.
        attr = breakpoint_attr(ctypes.addressof(ctypes.c_uint64()))
        KernelGroup(pack_group([attr])).close()
        return Access(((Encoding(attr), attr),))
    if not event.encodings:
        return Access(reason=event.unavailable or "this machine has no such event")
    if settings.only_in_kernel(event) and event.encodings[0].attr.get("exclude_kernel"):
        return Access(reason=reasons.KERNEL_ONLY)
    if event.source == "hardware":
        return _probe_cores(event)
    opened = tuple((encoding, settings.counting_attr(event, encoding)) for encoding in event.encodings)
    encoding, attr = opened[0]
    try:
        _open(GroupTemplate(event.source, cpus=encoding.cpus, members=[attr])).close()
    except PermissionError:
        if settings.software_config(event) == abi.PERF_COUNT_SW_CONTEXT_SWITCHES:
            return Access(usage="switches")
        raise
    _hold_open(event)
    return Access(opened)


def _hold_open(event: Event) -> None:
    """Keeps a disabled copy of the event open, so that opening and closing it again is quick.

    The kernel patches its own code on an event's first open and last close, which takes milliseconds.
    """
    config = settings.software_config(event)
    config = abi.PERF_COUNT_SW_DUMMY if config is None else config
    if config not in _held:
        _held[config] = syscall.perf_event_open(pack_attr(PLACEHOLDER | {"config": config, "disabled": 1}))


def _probe_cores(event: Event) -> Access:
    """Tries a hardware event on each kind of core. It is counted on those that have it."""
    opened, errors = [], []
    for encoding in event.encodings:
        for candidate in _ways_to_open(event, encoding):
            leader = [settings.slots_for(candidate)] if settings.is_topdown_metric(event, candidate) else []
            template = GroupTemplate("hardware", cpus=encoding.cpus, members=[*leader, candidate])
            try:
                counts = run([template])
            except OSError as error:
                if error.errno in _TEMPORARY_ERRORS:
                    raise
                errors.append(error)
                continue
            if counts is None:
                return Access(reason=reasons.never_scheduled(1), fault="busy")
            if counts == [0] and _never_zero(event, candidate):
                return Access(reason=reasons.READS_ZERO)
            if counts and _has_known_count(event, candidate) and (refusal := _miscount(event, template)):
                return refusal
            opened.append((encoding, candidate))
            break
    if not opened:
        raise errors[0]
    _hold_open(event)
    return Access(tuple(opened))


def _never_zero(event: Event, attr: Attr) -> bool:
    left_out = attr.get("exclude_user") or attr.get("exclude_host")
    return event.generic in ("instructions", "cycles") and not left_out


def _has_known_count(event: Event, attr: Attr) -> bool:
    """What the kernel does meanwhile is not known."""
    only_user = attr.get("exclude_kernel") and not (attr.get("exclude_user") or attr.get("exclude_host"))
    return event.generic in known_work.PER_TURN and bool(only_user) and known_work.has_loop()


def _miscount(event: Event, template: GroupTemplate) -> Access | None:
    """Counts a short loop and a long one, so that the cost of reading the counter cancels out."""
    per_turn, tolerance = known_work.PER_TURN[event.generic]
    expected, right, wrong = per_turn * _TURNS, 0, []
    loops = known_work.loop_of(1), known_work.loop_of(1 + _TURNS)
    for _ in range(_TRIALS):
        less, more = (run([template], loop) for loop in loops)
        if not (less and more):
            return Access(reason=reasons.never_scheduled(1), fault="busy")
        counted = more[0] - less[0]
        if abs(counted - expected) <= tolerance * expected:
            right += 1
        else:
            wrong.append(counted)
        if right == _RIGHT_TRIALS:
            return None
    if not any(wrong):
        return Access(reason=reasons.READS_ZERO)
    typical = sorted(wrong)[len(wrong) // 2]
    return Access(reason=reasons.miscounted(event.generic, expected, typical), fault="wrong")


def _ways_to_open(event: Event, encoding: Encoding) -> Iterator[dict[str, int]]:
    attr = settings.counting_attr(event, encoding)
    yield attr
    if set(event.modifiers).isdisjoint("GH"):
        # Some PMUs cannot leave out a guest's work, and others cannot include it.
        yield {**attr, "exclude_guest": int(not attr.get("exclude_guest"))}
    pmu_type = attr.get("config", 0) >> abi.PERF_PMU_TYPE_SHIFT
    if pmu_type and encoding.pmu.startswith("armv") and event.generic in _ARM_CODES:
        # Before Linux 6.6, a generic event cannot be directed to one of Arm's kinds of core.
        yield {**attr, "type": pmu_type, "config": _ARM_CODES[event.generic]}


def _open(template: GroupTemplate, **flags: int) -> KernelGroup:
    place = (-1, template.cpus[0] if template.cpus else 0) if template.source == "uncore" else CALLER
    return KernelGroup(pack_group(template.members, **flags), *place)


@contextmanager
def _running_on(cpus: tuple[int, ...]) -> Iterator[bool]:
    """Moves the calling thread to one kind of core; false if it may not go there."""
    allowed = os.sched_getaffinity(0)
    if not cpus or allowed.issubset(cpus):
        yield True
        return
    try:
        os.sched_setaffinity(0, cpus)
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        os.sched_setaffinity(0, allowed)


def must_wait(template: GroupTemplate) -> bool:
    """Whether other events leave no counter for this group. `run` does not see those that are not pinned."""
    with _running_on(template.cpus) as arrived:
        return arrived and not any(_keeps_its_counter(template) for _ in range(_TRIALS))


def _keeps_its_counter(template: GroupTemplate) -> bool:
    with closing(_open(template)) as group:
        group.enable()
        known_work.spin(_ROTATION_NS)
        read = group.read()
    if not read:
        return False
    enabled, running, *_ = difference(bytes(len(read)), read)
    return running >= enabled


def run(templates: Sequence[GroupTemplate], work: Callable[[], object] = tuple) -> list[int] | None:
    """Runs groups of one PMU together for a moment. Returns their counts, or None if any got no counters.

    A group can open and then never run. These are pinned, so that each has its counters at once
    or never. The list is empty when the thread cannot get to that PMU's cores to find out.
    """
    groups: list[KernelGroup] = []
    try:
        groups.extend(_open(template, pinned=1) for template in templates)
        with _running_on(() if templates[0].source == "uncore" else templates[0].cpus) as arrived:
            if not arrived:
                return []
            for group in groups:
                group.enable()
            reads = [(group.read(), group) for group in groups]
            work()
            counts = []
            for before, group in reads:
                after = group.read()
                if not (before and after):
                    return None
                enabled, running, *values = difference(before, after)
                if running < enabled:
                    return None
                counts += values
            return counts
    finally:
        for group in groups:
            group.close()
