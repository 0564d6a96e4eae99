"""The command line and environment with which a program runs under callgrind."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pytest_pmu.backends.interpreter import FREE_THREADED
from pytest_pmu.backends.protocol import Launcher, ProcessContext
from pytest_pmu.backends.valgrind.callgrind.dump import Totals
from pytest_pmu.backends.valgrind.callgrind.store import forget_dumps, kept_dump, take_dumps
from pytest_pmu.backends.valgrind.columns import ALLOCATIONS, BRANCH_COLUMNS, COLUMNS
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Profile, Scope, Tally
from pytest_pmu.unpatched import environment_at_start, os, shutil

ENVIRONMENT = {
    # Every allocation goes through libc, where its cost can be told apart and taken out.
    # A free-threaded Python refuses that, and the empty value gives each Python its default.
    "PYTHONMALLOC": "" if FREE_THREADED else "malloc",
    # Whether a block is mapped or trimmed depends on the heap's history.
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
}
# The defaults follow the host's caches.
_CACHES = ("--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")


@cache
def valgrind_path() -> str | None:
    found = shutil.which("valgrind", path=environment_at_start.get("PATH", os.defpath))
    return found and os.path.abspath(found)


@dataclass(frozen=True)
class Callgrind(Launcher):
    """What callgrind must be told at its start, and the reading of its dumps."""

    slowdown = 100.0
    fixes_addresses = True
    label = " (under valgrind)"
    withheld = ("DEBUGINFOD_URLS",)  # valgrind would ask a server for the symbols of each library

    caches: bool = False
    branches: bool = False
    calling_thread_only: bool = False

    @classmethod
    def of(cls, groups: Pass, scope: Scope) -> "Callgrind":
        columns = {column for group in groups for event in group.events for column in COLUMNS[event.generic]}
        caches = columns - BRANCH_COLUMNS - {"Ir", ALLOCATIONS}
        return cls(False, bool(caches), bool(columns & BRANCH_COLUMNS), not scope.threads)

    def command(self, folder: Path) -> list[str]:
        return self.command_with(folder, "--instr-atstart=no")

    def command_with(self, folder: Path, *options: str) -> list[str]:
        """Dumps and logs go to `folder`, named by process id."""
        place = os.fspath(folder).replace("%", "%%")
        return [
            valgrind_path() or "valgrind",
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

    def environment(self) -> Mapping[str, str]:
        return ENVIRONMENT

    def answer(self, folder: Path, request: str) -> Totals | str:
        try:
            return take_dumps(folder, request)
        except PmuError as error:
            return str(error)

    def profile(self, folder: Path, tally: Tally, root: Path) -> Profile | None:
        from pytest_pmu.backends.valgrind.callgrind.functions import profile_of

        return profile_of(tally.raw_profile, partial(kept_dump, folder), root)

    def forget_job(self, folder: Path) -> None:
        forget_dumps(folder)

    def explain_death(self, folder: Path, pid: int, signal: str) -> str:
        said = "".join(log.read_text(errors="replace") for log in folder.glob(f"log.{pid}"))
        return said + "Valgrind does not know every instruction, AVX-512 among them." * (signal == "SIGILL")

    def idle(self) -> None:
        # A module first imported during a test is dropped again where the test restores `sys.modules`.
        from pytest_pmu.backends.valgrind.callgrind import trampolines  # noqa: F401
        from pytest_pmu.backends.valgrind.callgrind.instrumentation import instrumentation

        valgrind_path()  # before a test can change the folder that PATH is relative to
        instrumentation().switch_off()


def ask_for_totals(context: ProcessContext, pattern: str) -> Totals | str:
    """In a worker: the sum of the dumps in its folder that match, or the reason why there is none."""
    assert context.ask, "not under valgrind"
    totals: Totals | str = context.ask(pattern)
    return totals
