"""Which of a test's passes run under the allocator whose cost never varies.

It steadies counts of instructions and branches. It also changes cycles, misses, faults, clocks, system calls
and the calls of functions, so those are never taken under it.
"""

from collections.abc import Sequence

from pytest_pmu.backends.allocator import with_allocator
from pytest_pmu.backends.process_figures import split
from pytest_pmu.backends.protocol import Launcher, Terms
from pytest_pmu.counters.passes import plan_passes
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Note

_NO_RUN_TO_SPARE = Note(
    "no-allocator",
    "counted without the fixed-cost allocator, which makes counts steadier: it would change the test's other "
    "events, and rounds=1, warmup=0 allows no run of its own. Name only instructions or branches.",
)


class _UnderAllocator(Launcher):
    def why_no_free_events(self) -> str:
        return "the allocator that steadies instructions would change it. Name it in the marker's events=."


def steadied(passes: Sequence[Pass], terms: Terms) -> list[tuple[Pass, Launcher]]:
    """Events that need the allocator and share a test with others are counted twice.

    The passes that were planned stay, so that a metric, a group and the test's body get events that were
    counted together.
    """
    if passes and split(passes[-1], "heap")[1]:
        return [*steadied(passes[:-1], terms), (passes[-1], with_allocator(_UnderAllocator()))]
    events = [e for groups in passes for group in groups for e in group.events if e.source != "process"]
    exact = list(filter(_needs_allocator, events))
    if not (exact and terms.pinned):
        return [(groups, Launcher()) for groups in passes]
    if terms.one_run and exact != events:
        return [(groups, Launcher(notes=(_NO_RUN_TO_SPARE,))) for groups in passes]
    launcher = with_allocator(_UnderAllocator())
    if launcher.allocator is None:
        return [(groups, with_allocator(Launcher())) for groups in passes]
    if exact == events:
        return [(groups, launcher) for groups in passes]
    again = plan_passes([EventGroup((event,)) for event in dict.fromkeys(exact)], ())
    return [(groups, Launcher()) for groups in passes] + [(groups, launcher) for groups in again]


def _needs_allocator(event: Event) -> bool:
    """The kernel's instructions include its handling of page faults."""
    return event.source == "hardware" and event.kind == "exact" and "k" not in event.modifiers
