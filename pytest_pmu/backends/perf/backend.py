"""The perf_event back end."""

from collections.abc import Mapping, Sequence

from pytest_pmu.backends.checks import Check
from pytest_pmu.counters import probe
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.counters.passes import plan_passes
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.machine import architecture, cpu_model
from pytest_pmu.model import Scope


class PerfBackend:
    """It has no state: what probing finds out is kept for the whole process."""

    name = "perf"

    def why_not(self, event: Event) -> str | None:
        return probe.access(event).reason

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        return plan_passes(groups, together)

    def conditions(self) -> Mapping[str, str]:
        return {"CPU model": cpu_model(), "architecture": architecture()}

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.perf.checks import checks

        return checks()

    def open(self, groups: Pass, scope: Scope) -> PerfMeter:
        """The calling thread is the one that must call the meter's `begin` and `end`."""
        return PerfMeter(groups, scope)

    def open_command(self, groups: Pass, scope: Scope) -> PerfMeter:
        """Counts the programs that the calling thread starts, from their exec on, and not the caller."""
        return PerfMeter(groups, scope, commands=True)
