"""What the two ways of counting under valgrind share: our own tool, and callgrind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_pmu.backends.interpreter import FREE_THREADED
from pytest_pmu.backends.protocol import Launcher, Meter, ProcessContext, Profiling
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope, Tally
from pytest_pmu.unpatched import environment_at_start, os, shutil, subprocess

if TYPE_CHECKING:
    from subprocess import CompletedProcess

LIBC_MALLOC = {
    # Every allocation goes through libc, where it is counted, and its cost can be told apart and taken out.
    # A free-threaded Python refuses that, and the empty value gives each Python its default.
    "PYTHONMALLOC": "" if FREE_THREADED else "malloc",
    # Whether a block is mapped or trimmed depends on the heap's history.
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
}


@dataclass(frozen=True)
class Engine(Launcher, ABC):
    """It starts a worker under valgrind, and counts in it."""

    slowdown = 100.0
    fixes_addresses = True
    label = " (under valgrind)"
    withheld = ("DEBUGINFOD_URLS",)  # valgrind would ask a server for the symbols of each library

    caches: bool = False
    branches: bool = False

    @abstractmethod
    def open(self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling) -> Meter: ...

    @abstractmethod
    def run_command(
        self, groups: Pass, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]": ...

    def end_warmup(self, tally: Tally) -> bool:
        """On Python 3.11: have the code of the latest span specialised on its next call, not its eighth."""
        return False

    def explain_death(self, folder: Path, pid: int, signal: str) -> str:
        said = "".join(log.read_text(errors="replace") for log in folder.glob(f"log.{pid}"))
        return said + "Valgrind does not know every instruction, AVX-512 among them." * (signal == "SIGILL")


@cache
def valgrind_path() -> str | None:
    found = shutil.which("valgrind", path=environment_at_start.get("PATH", os.defpath))
    return found and os.path.abspath(found)


def core_options(folder: Path) -> list[str]:
    """Those of valgrind itself. Logs go to `folder`, named by process id."""
    return [
        "--command-line-only=yes",  # a .valgrindrc or VALGRIND_OPTS must not change the counts
        "--quiet",
        "--vgdb=no",
        "--max-threads=2000",
        "--fair-sched=try",  # or a busy thread starves the others
        f"--log-file={file_pattern(folder)}/log.%p",
    ]


def file_pattern(folder: Path) -> str:
    return os.fspath(folder).replace("%", "%%")


def command_environment(given: Mapping[str, str] | None) -> Mapping[str, str] | None:
    """A command's, without what valgrind must not see and with what it needs. None inherits."""
    wanted = os.environ if given is None else given
    environment = {name: value for name, value in wanted.items() if name not in Engine.withheld}
    if tools := environment_at_start.get("VALGRIND_LIB"):
        environment["VALGRIND_LIB"] = tools
    return given if environment == wanted else environment


def check_status(completed: "CompletedProcess[Any]", why_not_counted: str | None) -> None:
    """Raise as `check=True` does. The reason why it was not counted may also be why it failed."""
    if completed.returncode:
        error = subprocess.CalledProcessError(
            completed.returncode, completed.args, completed.stdout, completed.stderr
        )
        if why_not_counted:
            error.add_note(f"It was not counted: {why_not_counted}")
        raise error
