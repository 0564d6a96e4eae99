"""Running a worker under our valgrind tool."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_pmu.backends.protocol import Conditions, Meter, ProcessContext, Profiling
from pytest_pmu.backends.valgrind.engine import LIBC_MALLOC, Engine, core_options
from pytest_pmu.events.event import Pass
from pytest_pmu.events.extras import worth_a_profile
from pytest_pmu.model import Scope, Tally

if TYPE_CHECKING:
    from subprocess import CompletedProcess

ENGINE_CONDITION = "valgrind engine"
"""A measurement without it was counted by callgrind."""
_ENGINE = "pytest-pmu's tool, version 1"  # raise it when a change to the tool changes counts


@dataclass(frozen=True)
class CountingTool(Engine):
    words: tuple[str, ...] = field(kw_only=True)
    """Those that start valgrind with the tool."""
    stalls: bool = field(default=False, kw_only=True)

    def command(self, folder: Path, root: Path) -> list[str]:
        return [
            *self.words,
            *core_options(folder),
            f"--folder={folder}",
            f"--project={os.path.realpath(root)}",
            *["--caches=yes"] * self.caches,
            *["--stalls=yes"] * self.stalls,
            *["--branches=yes"] * self.branches,
        ]

    def environment(self) -> Mapping[str, str]:
        return super().environment() if self.allocator else LIBC_MALLOC

    def conditions(self) -> Conditions:
        return {ENGINE_CONDITION: _ENGINE, **super().conditions()}

    def open(self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling) -> Meter:
        from pytest_pmu.backends.valgrind.tool.meter import ToolMeter

        assert context.folder, "not under valgrind"
        return ToolMeter(groups, scope, context.folder, profile=profiling != "none")

    def run_command(
        self, groups: Pass, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        from pytest_pmu.backends.valgrind.tool.counting import run_command
        from pytest_pmu.backends.valgrind.tool.meter import tally_from

        assert context.folder, "not under valgrind"
        completed, counted = run_command(context.folder, argv, options, self.slowdown)
        return completed, tally_from(groups, counted, Scope())

    def end_warmup(self, tally: Tally) -> bool:
        from pytest_pmu.backends.valgrind.tool.counting import end_warmup

        # The tool knows the code of one piece of one region, and nothing of a command's.
        return len(tally.raw_profile) == 1 and not tally.raw_profile[0][1] and end_warmup()

    def with_profiles(self, folder: Path, tally: Tally, root: Path) -> Tally:
        from pytest_pmu.backends.valgrind.tool.profile import profiles_in

        python, native, *extras = profiles_in(tally.raw_profile, root, worth_a_profile(tally.readings))
        return tally._replace(
            profile=python, native_profile=native, extra_profiles=tuple(filter(None, extras))
        )

    def forget_job(self, folder: Path) -> None:
        for name in os.listdir(folder):
            if name.endswith((".profile", ".processes")):
                os.unlink(folder / name)

    def idle(self) -> None:
        # A module first imported during a test is dropped again where the test restores `sys.modules`.
        from pytest_pmu.backends.valgrind.tool import meter  # noqa: F401
