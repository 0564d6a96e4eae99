"""The back end of `cpu-time`, `wall-time`, `peak-rss` and `retained-bytes`, whichever counts the work."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.protocol import Backend, Launcher, Meter, ProcessContext, Profiling
from pytest_pmu.events.event import Event, Pass
from pytest_pmu.events.extras import NATIVE, RETAINED, RSS
from pytest_pmu.model import Scope, Tally
from pytest_pmu.unpatched import subprocess, sys


@dataclass(frozen=True)
class NativeLauncher(Launcher):
    """Its workers have libc's allocator and random addresses, as the user's own processes do."""

    random_addresses = True
    seconds_between_looks = 0.005

    def enter(self) -> None:
        # A module first imported during a test is dropped again where the test restores `sys.modules`.
        from pytest_pmu.backends.native import imports, meter  # noqa: F401

        if self.times_preparation:
            imports.start_timing()

    def look_at(self, folder: Path, pid: int) -> None:
        from pytest_pmu.backends.native.memory import note_descendants

        note_descendants(folder, pid)

    def forget_job(self, folder: Path) -> None:
        from pytest_pmu.backends.native.memory import forget_descendants

        forget_descendants(folder)


class NativeBackend(Backend):
    name = NATIVE
    free_events = ""
    work_per_second = 1.0
    leaves_process_alone = True

    def claims(self, event: Event, *, chosen: bool) -> bool:
        return event.source == NATIVE

    def why_not(self, event: Event) -> str | None:
        if sys.platform != "linux":
            return "it is read from Linux's accounting of processes. Measure it on Linux."
        from pytest_pmu.backends.native.memory import KNOWS_HEAP

        if event.generic == RETAINED and not KNOWS_HEAP:
            return "it needs mallinfo2, which glibc has from version 2.33 on. Measure it on such a system."
        return None

    def launcher(self, groups: Pass, scope: Scope) -> Launcher:
        return NativeLauncher()

    def needs_worker_for(self, groups: Pass) -> bool:
        return any(event.generic == RSS for group in groups for event in group.events)

    def conditions(self) -> Mapping[str, str]:
        return {}

    def checks(self) -> list[Check]:
        return []

    def calibrates(self, event: Event) -> bool:
        return False

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        from pytest_pmu.backends.native.meter import NativeMeter

        return NativeMeter([event for group in groups for event in group.events], context.folder)

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> tuple[subprocess.CompletedProcess[Any], Tally]:
        meter = self.open(groups, scope, context)
        meter.prepare()
        meter.begin()
        try:
            completed = subprocess.run(argv, **options)
        finally:
            meter.end()
            tally = meter.collect()
        return completed, tally
