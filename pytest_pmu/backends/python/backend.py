"""The `python` back end: exact on any system, and blind to native code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import bytecode_settings, python_conditions
from pytest_pmu.backends.process_figures import NoMeter, ProcessMeter, split, why_no_accounting
from pytest_pmu.backends.protocol import Backend, Launcher, Meter, ProcessContext, Profiling
from pytest_pmu.backends.python import monitoring
from pytest_pmu.backends.python.settrace import SettraceTracer
from pytest_pmu.backends.python.tree import CallTree
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.events.event import Event, EventGroup, Pass, not_counted
from pytest_pmu.events.extras import PEAK
from pytest_pmu.model import SETTINGS_CONDITION, Measurement, Reading, Scope, Tally
from pytest_pmu.unpatched import subprocess, sys

_SPAWNING = frozenset(
    {"os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
)
_UNSEEN_CHILD = (
    "the region started a process, whose work the python back end cannot see. "
    "Count instructions instead, or say children=False to count this process alone."
)


class PythonBackend(Backend):
    name = "python"
    default_event = "bytecodes"
    free_events = "python-calls"
    slowdown = 50.0
    work_per_second = 4e6
    warmup = 2  # specialisation moves no count, so there are only caches to fill

    def claims(self, event: Event, *, chosen: bool) -> bool:
        return chosen or event.source in ("interpreter", "process") or event.generic == PEAK

    def why_not(self, event: Event) -> str | None:
        if event.source == "interpreter" or event.generic == PEAK:
            return None
        if event.source == "process":
            return why_no_accounting(event.generic)
        return (
            "the python back end counts only bytecodes and python-calls, with peak-memory, io-bytes and "
            "blocked-time. Name those, or another back end."
        )

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        rest, memory = split(tuple(groups), "heap")
        return [each for each in (rest, (EventGroup(tuple(memory)),)) if each and each[0].events]

    def with_extras(
        self, groups: Pass, launcher: Launcher, wanted: Sequence[Event]
    ) -> tuple[list[Event], Launcher]:
        return [e for e in wanted if e.generic in ("first", "mean") or not self.why_not(e)], launcher

    def in_collector_run(self, groups: Pass) -> Pass:
        return (EventGroup(tuple(memory)),) if (memory := split(groups, "heap")[1]) else groups

    def calibrates(self, event: Event) -> bool:
        return event.source == "interpreter"

    def launcher(self, groups: Pass, scope: Scope) -> Launcher:
        return Launcher(leaves_hooks=True)

    def conditions(self) -> Mapping[str, str]:
        return {**python_conditions(with_compiler=False), SETTINGS_CONDITION: bytecode_settings()}

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.python.checks import checks

        return checks()

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        if profiling == "instead of counts" and not split(groups, "interpreter")[1]:
            from pytest_pmu.backends.python.lines import LineMeter

            return LineMeter(groups[0].events[0].generic, context.root)
        groups, process = split(groups, "process")
        groups, memory = split(groups, "heap")
        meter: Meter = NoMeter()
        if events := [event for group in groups for event in group.events]:  # memory is left to another run
            meter = _Meter(events, scope, None if profiling == "none" else context.root)
        elif memory:
            from pytest_pmu.backends.python.memory import MemoryMeter

            meter = MemoryMeter(memory[0], scope)
        return ProcessMeter(meter, process, scope, self.name) if process else meter

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> tuple[subprocess.CompletedProcess[Any], Tally]:
        reason = "the python back end cannot see into another program. Name instructions instead."
        return subprocess.run(argv, **options), Tally(
            not_counted(self.name, groups, reason), started_processes=True
        )

    def profiles_in_rounds(self, measurement: Measurement) -> bool:
        return True


class _Meter:
    begin: Callable[[], object]
    end: Callable[[], object]

    def __init__(self, events: list[Event], scope: Scope, root: Path | None) -> None:
        self._events = events
        self._scope = scope
        self._root = root

    def prepare(self) -> None:
        self._tree = CallTree()
        self._preexisting = PreexistingChildren(self._scope.children)
        self._spawns_before = _spawn_counter()()
        tracer = monitoring.MonitoringTracer if monitoring.AVAILABLE else SettraceTracer
        self._tracer = tracer(self._tree, self._scope.threads)
        self.begin, self.end = self._tracer.start, self._tracer.stop

    def collect(self) -> Tally:
        reason = self._tracer.release()
        if self._scope.children and _spawn_counter()() > self._spawns_before:
            reason = _UNSEEN_CHILD
        counts = dict(zip(("bytecodes", "python-calls"), self._tree.totals(), strict=True))
        readings = tuple(
            Reading(event.name, reason=reason, kind="exact", backend="python")
            if reason
            else Reading(
                event.name, counts[event.generic], kind="exact", backend="python", raw=counts[event.generic]
            )
            for event in self._events
        )
        profiled = sorted({event.generic for event in self._events})  # bytecodes first
        profiles = [self._tree.profile(name, self._root) for name in profiled if self._root and not reason]
        return Tally(
            readings,
            self._preexisting.notes(),
            profile=profiles[0] if profiles else None,
            work=counts["bytecodes"],
            extra_profiles=tuple(profiles[1:]),
        )

    def close(self) -> None:
        pass


@cache
def _spawn_counter() -> Callable[[], float]:
    """A figure that rises when a process is started. An audit hook cannot be removed, so there is one."""
    spawns = 0

    def audit(event: str, _arguments: object) -> None:
        nonlocal spawns
        if event in _SPAWNING:
            spawns += 1

    def count() -> float:
        if sys.platform == "win32":
            return spawns
        import resource

        # Native code and multiprocessing's spawn method raise no audit event.
        return spawns + resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt

    sys.addaudithook(audit)
    return count
