"""The `perf` back end: the kernel's counters, in any process."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import libc, native_settings, python_conditions
from pytest_pmu.backends.perf.hashing import HashNoiseMeter
from pytest_pmu.backends.perf.steadying import steadied
from pytest_pmu.backends.protocol import (
    Backend,
    Conditions,
    Launcher,
    Meter,
    ProcessContext,
    Profiling,
    Terms,
)
from pytest_pmu.counters import probe
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.counters.passes import plan_passes
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.machine import architecture, cpu_model
from pytest_pmu.model import LIBC_CONDITION, SETTINGS_CONDITION, Scope, Tally
from pytest_pmu.unpatched import subprocess


class PerfBackend(Backend):
    name = "perf"
    free_events = "cycles,page-faults,task-clock"
    work_per_second = 2e9
    children_inherit_meters = True

    def claims(self, event: Event, *, chosen: bool) -> bool:
        return event.source != "interpreter" and (chosen or event.source != "allocator")

    def why_not(self, event: Event) -> str | None:
        return probe.access(event).reason

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        return plan_passes(groups, together)

    def launcher(self, groups: Pass, scope: Scope, recorded: Conditions | None = None) -> Launcher:
        return Launcher(leaves_hooks=not groups)  # a pass without events takes a capture

    def with_launchers(
        self, passes: Sequence[Pass], scope: Scope, terms: Terms
    ) -> list[tuple[Pass, Launcher]]:
        return steadied(passes, terms)

    def conditions(self) -> Mapping[str, str]:
        return {
            **python_conditions(with_compiler=True),
            "CPU model": cpu_model(),
            "architecture": architecture(),
            LIBC_CONDITION: libc(),
            SETTINGS_CONDITION: native_settings(),
        }

    def calibrates(self, event: Event) -> bool:
        return event.source in ("hardware", "calls", "tracepoint", "breakpoint")

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.perf.checks import checks

        return checks()

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext | None = None, profiling: Profiling = "none"
    ) -> Meter:
        """The calling thread is the one that must call the meter's `begin` and `end`."""
        meter = PerfMeter(groups, scope)
        return HashNoiseMeter(meter) if context and context.launcher and context.launcher.allocator else meter

    def work_in(self, tally: Tally) -> float | None:
        return next((r.value for r in tally.readings if r.name.partition(":")[0] == "instructions"), None)

    def open_command(self, groups: Pass, scope: Scope) -> PerfMeter:
        """Counts the programs that the calling thread starts, from their exec on, and not the caller."""
        return PerfMeter(groups, scope, commands=True)

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> tuple[subprocess.CompletedProcess[Any], Tally]:
        with closing(self.open_command(groups, scope)) as meter:
            meter.prepare()
            meter.begin()
            completed = subprocess.run(argv, **options)
            meter.end()
            return completed, meter.collect()
