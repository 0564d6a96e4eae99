"""Which back end counts which event, and in which passes."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from pytest_pmu.backends.protocol import Backend
from pytest_pmu.events.event import Event, EventGroup, Pass, not_counted
from pytest_pmu.events.extras import NATIVE
from pytest_pmu.model import Note, Reading

# In the order in which `auto` tries them.
_CLASSES = {
    "perf": "pytest_pmu.backends.perf.backend:PerfBackend",
    "valgrind": "pytest_pmu.backends.valgrind.backend:ValgrindBackend",
    "python": "pytest_pmu.backends.python.backend:PythonBackend",
    NATIVE: "pytest_pmu.backends.native.backend:NativeBackend",
}
CHOICES = ("auto", *(name for name in _CLASSES if name != NATIVE))
KERNEL_BACKEND = "perf"
"""The back end that captures and the figures of `pmu_counters` belong to."""
TRACING_BACKEND = "python"
"""The one that counts by tracing the interpreter, and so can stand in anywhere."""


@dataclass(frozen=True, slots=True)
class Assignment:
    passes: tuple[tuple[str, Pass], ...]
    """Each with the name of its back end."""
    uncounted: tuple[Reading, ...]
    notes: tuple[Note, ...]
    faults: tuple[str, ...]
    """Why events are uncounted that a sound machine would count."""


@cache
def backend_named(name: str) -> Backend:
    backend: Backend = pkgutil.resolve_name(_CLASSES[name])()
    return backend


def default_event(choice: str) -> str:
    return backend_named(choice).default_event if choice in _CLASSES else Backend.default_event


def assign(
    groups: Sequence[EventGroup],
    together: Sequence[frozenset[str]] = (),
    *,
    choice: str = "auto",
    preferred: Mapping[str, str] | None = None,
    why_no_worker: str = "",
) -> Assignment:
    """Share out the events among the back ends.

    `preferred` gives the back end that counted each name in the baseline. `why_no_worker` rules out those
    that need a worker, and has {} for their name.
    """
    notes: list[Note] = []
    faults: list[str] = []
    shares: dict[str, list[EventGroup]] = {}
    uncounted: list[Reading] = []
    for group in groups:
        members: dict[str, list[Event]] = {}
        for event in group.events:
            name, refusals = _place(event, choice, (preferred or {}).get(event.name), why_no_worker)
            faulty = [each for each in refusals if backend_named(each).fault(event)]
            if name:
                members.setdefault(name, []).append(event)
                notes += (Note("other-backend", f"counted on {name}: {refusals[each]}") for each in faulty)
                continue
            reason = ". Also, ".join(each.rstrip(".") for each in refusals.values())
            # Under `auto`, an event that only a PMU counts is left out, as on a machine without one.
            if faulty and (choice in faulty or len(refusals) > 1):
                faults.append(f"{event.name} cannot be counted: {reason}.")
            uncounted += not_counted(next(iter(refusals)), (EventGroup((event,)),), reason)
        for name, events in members.items():
            shares.setdefault(name, []).append(replace(group, events=tuple(events)))
    passes = (
        (name, one) for name, share in shares.items() for one in backend_named(name).passes(share, together)
    )
    return Assignment(tuple(passes), tuple(uncounted), tuple(dict.fromkeys(notes)), tuple(faults))


def _place(
    event: Event, choice: str, preferred: str | None, why_no_worker: str
) -> tuple[str | None, dict[str, str]]:
    """The back end for an event, if any, and why those that were tried before it cannot count it."""
    if event.source == NATIVE:
        choice = NATIVE
    chosen = choice in _CLASSES and backend_named(choice).claims(event, chosen=True)
    reasons: dict[str, str] = {}
    for name in [choice] if chosen else sorted(_CLASSES, key=lambda name: name != preferred):
        backend = backend_named(name)
        if backend.claims(event, chosen=chosen):
            reason = backend.why_not(event) or (backend.needs_worker and why_no_worker.format(name))
            if not reason:
                return name, reasons
            reasons[name] = reason
    return None, reasons
