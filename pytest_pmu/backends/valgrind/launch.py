"""The command line and environment with which a program runs under callgrind."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from pytest_pmu.backends.valgrind.columns import ALLOCATIONS, BRANCH_COLUMNS, COLUMNS
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope

ENVIRONMENT = {
    # Every allocation goes through libc, where its cost can be told apart and taken out.
    "PYTHONMALLOC": "malloc",
    # Whether a block is mapped or trimmed depends on the heap's history.
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
}
# The defaults follow the host's caches.
_CACHES = ("--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")


@dataclass(frozen=True, slots=True)
class Simulation:
    """What callgrind must be told at its start. Tests that agree on it share a process."""

    caches: bool = False
    branches: bool = False
    calling_thread_only: bool = False

    @classmethod
    def of(cls, groups: Pass, scope: Scope) -> "Simulation":
        columns = {column for group in groups for event in group.events for column in COLUMNS[event.generic]}
        caches = columns - BRANCH_COLUMNS - {"Ir", ALLOCATIONS}
        return cls(bool(caches), bool(columns & BRANCH_COLUMNS), not scope.threads)

    def command(self, folder: Path, *options: str) -> list[str]:
        """Dumps and logs go to `folder`, named by process id."""
        place = os.fspath(folder).replace("%", "%%")
        return [
            shutil.which("valgrind") or "valgrind",
            "--command-line-only=yes",  # a .valgrindrc or VALGRIND_OPTS must not change the counts
            "--tool=callgrind",
            "--quiet",
            "--vgdb=no",
            "--max-threads=2000",
            "--fair-sched=try",  # or a busy thread starves the others
            "--separate-recs=1",
            "--skip-plt=no",  # a request to zero misses the cost of skipped code, and a region would get it
            "--compress-strings=no",
            "--compress-pos=no",
            f"--callgrind-out-file={place}/dump.%p",
            f"--log-file={place}/log.%p",
            *(_CACHES if self.caches else ()),
            *(["--branch-sim=yes"] if self.branches else ()),
            # With it, a request to zero or dump reaches the thread that makes it and no other.
            *(["--separate-threads=yes"] if self.calling_thread_only else ()),
            *options,
        ]
