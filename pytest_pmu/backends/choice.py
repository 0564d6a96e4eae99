"""Which back end counts which event, and in which passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from pytest_pmu.backends.protocol import Backend
from pytest_pmu.backends.valgrind.columns import is_simulated
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Reading

CHOICES = ("auto", "perf", "valgrind", "python")


@dataclass(frozen=True, slots=True)
class Assignment:
    passes: tuple[tuple[str, Pass], ...]
    """Each with the name of its back end."""
    uncounted: tuple[Reading, ...]


@cache
def backend_named(name: str) -> Backend:
    if name == "perf":
        from pytest_pmu.backends.perf.backend import PerfBackend

        return PerfBackend()
    if name == "valgrind":
        from pytest_pmu.backends.valgrind.backend import ValgrindBackend

        return ValgrindBackend()
    from pytest_pmu.backends.python.backend import PythonBackend

    return PythonBackend()


def assign(
    groups: Sequence[EventGroup],
    together: Sequence[frozenset[str]],
    *,
    choice: str = "auto",
    preferred: Mapping[str, str],
    why_no_valgrind: str | None = None,
) -> Assignment:
    """Share out the events. `preferred` gives the back end that counted each name in the baseline."""
    shares: dict[str, list[EventGroup]] = {}
    uncounted = []
    for group in groups:
        members: dict[str, list[Event]] = {}
        for event in group.events:
            name, reason = _place(event, choice, preferred.get(event.name), why_no_valgrind)
            if reason is None:
                members.setdefault(name, []).append(event)
            else:
                uncounted.append(
                    Reading(event.name, reason=reason, kind=event.kind, unit=event.unit, backend=name)
                )
        for name, events in members.items():
            shares.setdefault(name, []).append(replace(group, events=tuple(events)))
    passes = (
        (name, one) for name, share in shares.items() for one in backend_named(name).passes(share, together)
    )
    return Assignment(tuple(passes), tuple(uncounted))


def _candidates(event: Event, choice: str, preferred: str | None) -> tuple[str, ...]:
    if choice == "python" or event.source == "interpreter":
        return ("python",)
    if choice == "perf":
        return ("perf",)
    if event.source == "allocator" or (choice == "valgrind" and event.source == "hardware"):
        return ("valgrind",)
    if not is_simulated(event):
        return ("perf",)  # under valgrind the kernel's counts would be valgrind's own
    return ("valgrind", "perf") if preferred == "valgrind" else ("perf", "valgrind")


def _place(
    event: Event, choice: str, preferred: str | None, why_no_valgrind: str | None
) -> tuple[str, str | None]:
    """The back end for an event; or the one that came nearest, and why it cannot count it."""
    reasons: dict[str, str] = {}
    for name in _candidates(event, choice, preferred):
        reason = backend_named(name).why_not(event)
        if reason is None and name == "valgrind":
            reason = why_no_valgrind
        if reason is None:
            return name, None
        reasons[name] = reason
    return next(iter(reasons)), ". Also, ".join(reason.rstrip(".") for reason in reasons.values())
