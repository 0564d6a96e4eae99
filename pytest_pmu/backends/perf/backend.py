"""The `perf` back end: the kernel's counters, in any process."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from pytest_pmu.backends.allocator import allocator_conditions
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import libc, native_settings, python_conditions
from pytest_pmu.backends.perf import trust
from pytest_pmu.backends.perf.allocator import AllocatorMeter, instructions_of
from pytest_pmu.backends.perf.copies import environment_with_loops
from pytest_pmu.backends.perf.steadying import commands_copy_in_loops, process_copies_in_loops, steadied
from pytest_pmu.backends.process_figures import (
    NoMeter,
    ProcessMeter,
    split,
    why_no_accounting,
    why_not_of_one_process,
)
from pytest_pmu.backends.protocol import (
    COPIES_CONDITION,
    Backend,
    Launcher,
    Meter,
    ProcessContext,
    Profiling,
    Terms,
)
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.counters.passes import plan_passes
from pytest_pmu.counters.probe import Fault
from pytest_pmu.events.event import ONLY_BACKEND, Event, EventGroup, Pass, not_counted
from pytest_pmu.machine import architecture, cpu_model
from pytest_pmu.model import LIBC_CONDITION, SETTINGS_CONDITION, Scope, Tally
from pytest_pmu.unpatched import subprocess

_WITHOUT_COUNTER = ("heap", "process")


class PerfBackend(Backend):
    name = "perf"
    free_events = "cycles,page-faults,task-clock"
    work_per_second = 2e9
    children_inherit_meters = True

    def claims(self, event: Event, *, chosen: bool) -> bool:
        if event.source in _WITHOUT_COUNTER:  # they are best had from the run that counts instructions
            return chosen or trust.counts_instructions()
        return event.source != "interpreter" and (chosen or event.source not in ONLY_BACKEND)

    def why_not(self, event: Event) -> str | None:
        if event.source == "heap":
            from pytest_pmu.native.allocator import find_allocator

            return found if isinstance(found := find_allocator(), str) else None
        return why_no_accounting(event.generic) if event.source == "process" else trust.access(event).reason

    def fault(self, event: Event) -> Fault | None:
        return trust.access(event).fault

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        rest, heap = split(tuple(groups), "heap")
        rest, process = split(rest, "process")
        passes = plan_passes(rest, together) if rest else []
        if heap:  # the allocator that counts memory would change other events
            passes.append(_alone(heap))
        return [(*(passes[0] if passes else ()), *_alone(process)), *passes[1:]] if process else passes

    def needs_worker_for(self, groups: Pass) -> bool:
        return bool(split(groups, "heap")[1])

    def with_extras(
        self, groups: Pass, launcher: Launcher, wanted: Sequence[Event]
    ) -> tuple[list[Event], Launcher]:
        able = (
            event
            for event in wanted
            if (
                launcher.allocator
                if event.source == "heap"
                else event.source == "derived" or not self.why_not(event)
            )
        )
        return list(able), launcher

    def launcher(self, groups: Pass, scope: Scope) -> Launcher:
        return Launcher(leaves_hooks=not groups)  # a pass without events takes a capture

    def with_launchers(
        self, passes: Sequence[Pass], scope: Scope, terms: Terms
    ) -> list[tuple[Pass, Launcher]]:
        return steadied(passes, terms)

    def conditions(self) -> Mapping[str, str]:
        return {
            **allocator_conditions(instructions_of),
            **python_conditions(with_compiler=True),
            "CPU model": cpu_model(),
            "architecture": architecture(),
            LIBC_CONDITION: libc(),
            SETTINGS_CONDITION: native_settings(),
        }

    def method(self, groups: Pass, context: ProcessContext) -> Mapping[str, str]:
        if process_copies_in_loops(context.launcher):
            return {COPIES_CONDITION: "by size"}
        if commands_copy_in_loops(groups, context.launcher):
            return {COPIES_CONDITION: "by size in commands"}
        return {}

    def calibrates(self, event: Event) -> bool:
        return event.source in ("hardware", "calls", "tracepoint", "breakpoint") or event.unit == "B"

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.perf.checks import checks

        return checks()

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext | None = None, profiling: Profiling = "none"
    ) -> Meter:
        """The calling thread is the one that must call the meter's `begin` and `end`."""
        groups, others = split(groups, *_WITHOUT_COUNTER)
        meter: Meter = NoMeter() if others and not groups else PerfMeter(groups, scope)
        if context and context.launcher and context.launcher.allocator:
            meter = AllocatorMeter(meter)
        if others:
            meter = ProcessMeter(
                meter, [each for each in others if each.source == "process"], scope, self.name
            )
        if heap := [each for each in others if each.source == "heap"]:
            from pytest_pmu.backends.perf.heap import HeapMeter

            meter = HeapMeter(meter, heap, scope)
        return meter

    def work_in(self, tally: Tally) -> float | None:
        return next((r.value for r in tally.readings if r.name.partition(":")[0] == "instructions"), None)

    def open_command(self, groups: Pass, scope: Scope) -> PerfMeter:
        """Counts the programs that the calling thread starts, from their exec on, and not the caller."""
        return PerfMeter(groups, scope, commands=True)

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> tuple[subprocess.CompletedProcess[Any], Tally]:
        if commands_copy_in_loops(groups, context.launcher):
            options = {**options, "env": environment_with_loops(options.get("env"))}
        groups, others = split(groups, *_WITHOUT_COUNTER)
        absent = not_counted(self.name, _alone(others), why_not_of_one_process(Scope(), True) or "")
        with closing(self.open_command(groups, scope)) as meter:
            meter.prepare()
            meter.begin()
            completed = subprocess.run(argv, **options)
            meter.end()
            tally = meter.collect()
        return completed, tally._replace(readings=tally.readings + absent, started_processes=True)


def _alone(events: Sequence[Event]) -> Pass:
    return tuple(EventGroup((event,)) for event in events)
