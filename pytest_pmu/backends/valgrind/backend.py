"""The `valgrind` back end. Its meters work only in a worker that runs under our valgrind tool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pytest_pmu.backends.allocator import allocator_conditions, with_allocator
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import FREE_THREADED, libc, native_settings, python_conditions
from pytest_pmu.backends.protocol import Backend, Launcher, Meter, ProcessContext, Profiling
from pytest_pmu.backends.valgrind.columns import is_simulated, simulations_for
from pytest_pmu.backends.valgrind.readings import uncounted
from pytest_pmu.backends.valgrind.tool.launch import ENGINE, ENGINE_CONDITION, LIBC_MALLOC, CountingTool
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Event, Pass
from pytest_pmu.events.extras import ESTIMATE
from pytest_pmu.model import LIBC_CONDITION, SETTINGS_CONDITION, Measurement, Scope, Tally
from pytest_pmu.unpatched import environment_at_start, os, shutil, sys

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_LONG_WORK = 20_000_000  # instructions
_OWN_SOURCES = ("allocator", "heap", "process", "simulator")
_WHOLE_COMMAND = "valgrind counts a command with all its threads and children. Remove threads= and children=."


class ValgrindBackend(Backend):
    name = "valgrind"
    free_events = "allocations"
    needs_worker = True
    slowdown = CountingTool.slowdown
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

    def launcher(self, groups: Pass, scope: Scope) -> CountingTool:
        """Raises PmuError if our tool cannot be built: a skip would leave bounds unchecked in silence."""
        from pytest_pmu.native.tool import find_tool

        tool = find_tool()
        if isinstance(tool, str):
            raise PmuError(f"nothing can be counted under valgrind without pytest-pmu's own tool: {tool}")
        caches, branches = simulations_for(groups)
        stalls = any(event.generic == ESTIMATE for group in groups for event in group.events)
        words = tuple(tool.command())
        return with_allocator(CountingTool(words=words, caches=caches, branches=branches, stalls=stalls))

    def with_extras(
        self, groups: Pass, launcher: Launcher, wanted: Sequence[Event]
    ) -> tuple[list[Event], Launcher]:
        assert isinstance(launcher, CountingTool)
        able = [event for event in wanted if event.source == "derived" or not self.why_not(event)]
        return able, replace(launcher, stalls=launcher.stalls or any(e.generic == ESTIMATE for e in able))

    def conditions(self) -> Mapping[str, str]:
        from pytest_pmu.backends.valgrind.client import emulated_features
        from pytest_pmu.backends.valgrind.tool.counting import instructions_of

        return {
            ENGINE_CONDITION: ENGINE,
            **allocator_conditions(instructions_of),
            **python_conditions(with_compiler=True),
            "architecture": os.uname().machine,
            "emulated features": emulated_features(),
            LIBC_CONDITION: libc(),
            SETTINGS_CONDITION: native_settings(pinned=LIBC_MALLOC),
        }

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.valgrind.checks import checks

        return checks(partial(self.launcher, (), Scope()))

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        from pytest_pmu.backends.valgrind.tool.meter import ToolMeter

        assert context.folder, "not under valgrind"
        return ToolMeter(groups, scope, context.folder, profile=profiling != "none")

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        from pytest_pmu.backends.valgrind.tool.counting import run_command
        from pytest_pmu.backends.valgrind.tool.meter import tally_from

        assert context.folder, "not under valgrind"
        completed, counted = run_command(context.folder, argv, CountingTool.command_options(options))
        if not (scope.threads and scope.children):
            return completed, uncounted(groups, _WHOLE_COMMAND)
        return completed, tally_from(groups, counted, Scope())

    def warms_itself(self, tally: Tally) -> bool:
        if (tally.work or 0) < _LONG_WORK:
            return False
        if sys.version_info >= (3, 12):
            return True
        # The tool knows the code of one piece of one region, and nothing of a command's.
        return len(tally.raw_profile) == 1 and not tally.raw_profile[0][1]

    def end_warmup(self) -> bool:
        from pytest_pmu.backends.valgrind.tool.counting import end_warmup

        if sys.version_info >= (3, 12):  # it needs no help
            return True
        return end_warmup()

    def profiles_in_rounds(self, measurement: Measurement) -> bool:
        return not any(note.code == "no-python-stacks" for note in measurement.notes)


@cache
def _why_no_valgrind() -> str | None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return (
            "the valgrind back end needs Linux on x86-64 or aarch64. Name `bytecodes`, which counts anywhere."
        )
    if shutil.which("valgrind", path=environment_at_start.get("PATH", os.defpath)) is None:
        return "valgrind is not installed. Install it, as with `apt-get install valgrind gcc libc6-dev`."
    return None
