"""Running a worker or a command under callgrind."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_pmu.backends.protocol import Meter, ProcessContext, Profiling
from pytest_pmu.backends.valgrind.callgrind.dump import Totals
from pytest_pmu.backends.valgrind.callgrind.store import forget_dumps, kept_dump, take_dumps
from pytest_pmu.backends.valgrind.engine import LIBC_MALLOC, Engine, core_options, file_pattern, valgrind_path
from pytest_pmu.backends.valgrind.readings import tally_of, uncounted
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope, Tally

if TYPE_CHECKING:
    from subprocess import CompletedProcess

# The defaults follow the host's caches.
_CACHES = ("--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")


@dataclass(frozen=True)
class Callgrind(Engine):
    """What callgrind must be told at its start, and the reading of its dumps."""

    calling_thread_only: bool = False

    def command(self, folder: Path, root: Path) -> list[str]:
        return self.command_with(folder, "--instr-atstart=no")

    def command_with(self, folder: Path, *options: str) -> list[str]:
        """Dumps and logs go to `folder`, named by process id."""
        return [
            valgrind_path() or "valgrind",
            "--tool=callgrind",
            *core_options(folder),
            "--separate-recs=1",
            "--skip-plt=no",  # a request to zero misses the cost of skipped code, and a region would get it
            "--compress-strings=no",
            "--compress-pos=no",
            f"--callgrind-out-file={file_pattern(folder)}/dump.%p",
            *(_CACHES if self.caches else ()),
            *(["--branch-sim=yes"] if self.branches else ()),
            # With it, a request to zero or dump reaches the thread that makes it and no other.
            *(["--separate-threads=yes"] if self.calling_thread_only else ()),
            *options,
        ]

    def environment(self) -> Mapping[str, str]:
        return LIBC_MALLOC

    def open(self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling) -> Meter:
        from pytest_pmu.backends.valgrind.callgrind.meter import CallgrindMeter

        meter = CallgrindMeter(groups, scope, context)
        if profiling == "none":
            return meter
        from pytest_pmu.backends.valgrind.callgrind.trampolines import TrampolineMeter, trampolines

        hooks = trampolines()  # built now, before the first region turns the slow instrumentation on
        return meter if profiling == "beside counts" else TrampolineMeter(meter, hooks, context.root)

    def run_command(
        self, groups: Pass, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        from pytest_pmu.backends.valgrind.callgrind.command import run_under_callgrind

        completed, totals = run_under_callgrind(self.command_with, context, argv, options)
        if isinstance(totals, str):
            return completed, uncounted(groups, totals)
        return completed, tally_of(groups, totals.raw, totals.adjusted, totals.dumps)

    def answer(self, folder: Path, request: str) -> Totals | str:
        try:
            return take_dumps(folder, request)
        except PmuError as error:
            return str(error)

    def with_profiles(self, folder: Path, tally: Tally, root: Path) -> Tally:
        from pytest_pmu.backends.valgrind.callgrind.functions import profile_of

        return tally._replace(profile=profile_of(tally.raw_profile, partial(kept_dump, folder), root))

    def forget_job(self, folder: Path) -> None:
        forget_dumps(folder)

    def idle(self) -> None:
        # A module first imported during a test is dropped again where the test restores `sys.modules`.
        from pytest_pmu.backends.valgrind.callgrind import trampolines  # noqa: F401
        from pytest_pmu.backends.valgrind.callgrind.instrumentation import instrumentation

        valgrind_path()  # before a test can change the folder that PATH is relative to
        instrumentation().switch_off()
