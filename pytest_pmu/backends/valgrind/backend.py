"""The `valgrind` back end. Its meters work only in a worker that one of its engines has started."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pytest_pmu.backends.allocator import choose_allocator
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import FREE_THREADED, libc, native_settings, python_conditions
from pytest_pmu.backends.protocol import Backend, Conditions, Launcher, Meter, ProcessContext, Profiling
from pytest_pmu.backends.valgrind.columns import is_simulated, simulations_for
from pytest_pmu.backends.valgrind.engine import LIBC_MALLOC, Engine, valgrind_path
from pytest_pmu.backends.valgrind.readings import uncounted
from pytest_pmu.backends.valgrind.tool.launch import ENGINE_CONDITION, CountingTool
from pytest_pmu.events.event import Event, Pass
from pytest_pmu.events.extras import ESTIMATE
from pytest_pmu.model import LIBC_CONDITION, SETTINGS_CONDITION, Measurement, Note, Scope, Tally
from pytest_pmu.unpatched import os, sys

if TYPE_CHECKING:
    from subprocess import CompletedProcess

# A warm run with trampolines exceeds the count by no more than these: a share, the edges, and for each call.
_SLACK, _SLACK_FOR_EDGES, _SLACK_PER_CALL = 0.005, 5000, 400
_LONG_WORK = 20_000_000  # instructions
_NOT_IN_BASELINE = Note(
    "older-method",
    "counted with callgrind, because the baseline was. A baseline recorded anew, without --pmu-compare, "
    "is counted several times faster and names lines.",
)
_OWN_SOURCES = ("allocator", "heap", "process", "simulator")
_WHOLE_COMMAND = "valgrind counts a command with all its threads and children. Remove threads= and children=."


class ValgrindBackend(Backend):
    name = "valgrind"
    free_events = "allocations"
    needs_worker = True
    slowdown = Engine.slowdown
    work_per_second = 1e8

    def claims(self, event: Event, *, chosen: bool) -> bool:
        # The kernel's other events would be valgrind's own work, so they are counted natively.
        return event.source in _OWN_SOURCES or is_simulated(event) or (chosen and event.source == "hardware")

    def why_not(self, event: Event) -> str | None:
        if not is_simulated(event):
            return (
                "valgrind simulates only instructions, branches and caches, in user space. "
                "Run on a machine with a PMU."
            )
        if event.source in ("allocator", "heap") and FREE_THREADED:
            return (
                "a free-threaded Python allocates without malloc, so valgrind cannot see its allocations. "
                "Count them on a Python with the GIL."
            )
        return _why_no_valgrind()

    def launcher(self, groups: Pass, scope: Scope, recorded: Conditions | None = None) -> Engine:
        """Our tool, unless it cannot be built or the baseline was counted by callgrind."""
        from pytest_pmu.native.tool import find_tool

        caches, branches = simulations_for(groups)
        if recorded is not None and ENGINE_CONDITION not in recorded:
            note = _NOT_IN_BASELINE
        elif isinstance(tool := find_tool(), str):
            note = Note("no-fast-engine", f"counted with callgrind, which is slow and names no lines: {tool}")
        else:
            allocator, notes = choose_allocator(recorded)
            words = tuple(tool.command())
            stalls = any(event.generic == ESTIMATE for group in groups for event in group.events)
            return CountingTool(
                False, caches, branches, words=words, stalls=stalls, allocator=allocator, notes=notes
            )
        from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind

        return Callgrind(False, caches, branches, not scope.threads, notes=(note,))

    def with_extras(
        self, groups: Pass, launcher: Launcher, wanted: Sequence[Event]
    ) -> tuple[list[Event], Launcher]:
        if not isinstance(launcher, CountingTool):  # under callgrind, further counted runs take too long
            return [event for event in wanted if event.generic == "first"], launcher
        able = [event for event in wanted if event.source == "derived" or not self.why_not(event)]
        return able, replace(launcher, stalls=launcher.stalls or any(e.generic == ESTIMATE for e in able))

    def conditions(self) -> Mapping[str, str]:
        return _conditions()

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.valgrind.checks import checks

        return checks(self.launcher((), Scope()))

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        return _engine_of(context).open(groups, scope, context, profiling)

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        completed, tally = _engine_of(context).run_command(groups, context, argv, options)
        return completed, tally if scope.threads and scope.children else uncounted(groups, _WHOLE_COMMAND)

    def warms_itself(self, tally: Tally, context: ProcessContext) -> bool:
        is_long = (tally.work or 0) >= _LONG_WORK
        return is_long and (sys.version_info >= (3, 12) or _engine_of(context).end_warmup(tally))

    def python_costs(self, measurement: Measurement) -> Literal["in rounds", "further run", "none"]:
        if ENGINE_CONDITION in measurement.conditions:
            return (
                "none" if any(note.code == "no-python-stacks" for note in measurement.notes) else "in rounds"
            )
        from pytest_pmu.backends.valgrind.callgrind.trampolines import can_work

        return "further run" if can_work() else "none"

    def profile_is_cold(self, tally: Tally, measurement: Measurement) -> bool:
        from pytest_pmu.backends.valgrind.callgrind.trampolines import call_table_in

        if not ((table := call_table_in(tally.raw_profile)) and tally.profile and measurement.warmup):
            return False
        count = measurement.values.get("instructions", 0)
        most = count * (1 + _SLACK) + _SLACK_FOR_EDGES + _SLACK_PER_CALL * table.calls
        return sum(tally.profile.costs.values()) > most


def _engine_of(context: ProcessContext) -> Engine:
    assert isinstance(context.launcher, Engine), "not under valgrind"
    return context.launcher


@cache
def _why_no_valgrind() -> str | None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return (
            "the valgrind back end needs Linux on x86-64 or aarch64. Name `bytecodes`, which counts anywhere."
        )
    if valgrind_path() is None:
        return "valgrind is not installed. Install it, as with `apt-get install valgrind`."
    return None


@cache
def _conditions() -> Mapping[str, str]:
    from pytest_pmu.backends.valgrind.client import emulated_features

    return {
        **python_conditions(with_compiler=True),
        "architecture": os.uname().machine,
        "emulated features": emulated_features(),
        LIBC_CONDITION: libc(),
        SETTINGS_CONDITION: native_settings(pinned=LIBC_MALLOC),
    }
