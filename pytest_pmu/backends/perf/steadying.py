"""Which of a test's passes run in a process that is set up for exact counts.

That process has the allocator whose cost never varies, and copies memory in loops. Both also change cycles,
misses, faults, clocks, system calls and the calls of functions, so those are never taken in it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_pmu.backends.allocator import with_allocator
from pytest_pmu.backends.perf import copies
from pytest_pmu.backends.process_figures import split
from pytest_pmu.backends.protocol import Launcher, Terms
from pytest_pmu.counters.passes import plan_passes
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Note
from pytest_pmu.unpatched import os

_NO_RUN_TO_SPARE = Note(
    "no-allocator",
    "counted without the fixed-cost allocator, which makes counts steadier, and with the C library's own way "
    "of copying, which can hide a copy's size. Either would change the test's other events, and rounds=1, "
    "warmup=0 allows no run of its own. Name only instructions or branches.",
)


@dataclass(frozen=True, kw_only=True)
class _Steadied(Launcher):
    tunables: str = ""

    def environment(self) -> Mapping[str, str]:
        variables = dict(super().environment())
        if self.tunables:
            variables[copies.VARIABLE] = self.tunables
        return variables

    def why_no_free_events(self) -> str:
        return "what makes instructions comparable would change it. Name it in the marker's events=."


def steadied(passes: Sequence[Pass], terms: Terms) -> list[tuple[Pass, Launcher]]:
    """Exact events that share a test with others are counted twice.

    The passes that were planned stay, so that a metric, a group and the test's body get events that were
    counted together.
    """
    if passes and split(passes[-1], "heap")[1]:
        return [*steadied(passes[:-1], terms), (passes[-1], with_allocator(_Steadied()))]
    events = _counted(passes)
    exact = list(filter(_is_exact, events))
    if not (exact and terms.pinned):
        return [(groups, Launcher()) for groups in passes]
    if terms.one_run and exact != events:
        return [(groups, Launcher(notes=(_NO_RUN_TO_SPARE,))) for groups in passes]
    launcher = with_allocator(_Steadied(tunables=_tunables()))
    if not (launcher.allocator or launcher.tunables):
        return [(groups, with_allocator(Launcher())) for groups in passes]
    if exact == events:
        return [(groups, launcher) for groups in passes]
    again = plan_passes([EventGroup((event,)) for event in dict.fromkeys(exact)], ())
    return [(groups, Launcher()) for groups in passes] + [(groups, launcher) for groups in again]


def process_copies_in_loops(launcher: Launcher | None) -> bool:
    return isinstance(launcher, _Steadied) and bool(launcher.tunables)


def commands_copy_in_loops(groups: Pass, launcher: Launcher | None) -> bool:
    """A command is a new process, so it can be set up for exact counts in a plain run too."""
    events = _counted([groups])
    only_exact = bool(events) and all(map(_is_exact, events))
    return process_copies_in_loops(launcher) or (only_exact and copies.needs_tunables())


def _tunables() -> str:
    if not copies.needs_tunables():
        return ""
    return copies.tunables_with_loops(os.environ.get(copies.VARIABLE, ""))


def _counted(passes: Sequence[Pass]) -> list[Event]:
    return [e for groups in passes for group in groups for e in group.events if e.source != "process"]


def _is_exact(event: Event) -> bool:
    """The kernel's instructions include its handling of page faults."""
    return event.source == "hardware" and event.kind == "exact" and "k" not in event.modifiers
