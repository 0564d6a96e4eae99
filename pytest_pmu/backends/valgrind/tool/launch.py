"""Running a worker under our valgrind tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_pmu.backends.interpreter import FREE_THREADED
from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.backends.valgrind import failures
from pytest_pmu.events.extras import worth_a_profile
from pytest_pmu.model import Tally
from pytest_pmu.unpatched import environment_at_start, os

ENGINE_CONDITION = "valgrind engine"
ENGINE = "pytest-pmu's tool, version 2"  # raise it when a change to the tool changes counts
# The environment of a worker that cannot have our allocator.
LIBC_MALLOC = {
    # Every allocation goes through libc, where it is counted.
    # A free-threaded Python refuses that, and the empty value gives each Python its default.
    "PYTHONMALLOC": "" if FREE_THREADED else "malloc",
    # Whether a block is mapped or trimmed depends on the heap's history.
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
}


@dataclass(frozen=True, kw_only=True)
class CountingTool(Launcher):
    slowdown = 100.0
    fixes_addresses = True
    label = " (under valgrind)"
    withheld = ("DEBUGINFOD_URLS",)  # valgrind would ask a server for the symbols of each library

    words: tuple[str, ...]
    """Those that start valgrind with the tool."""
    caches: bool = False
    branches: bool = False
    stalls: bool = False

    def command(self, folder: Path, root: Path) -> list[str]:
        """Valgrind's logs go to `folder`, named by process id."""
        return [
            *self.words,
            "--command-line-only=yes",  # a .valgrindrc or VALGRIND_OPTS must not change the counts
            "--quiet",
            "--vgdb=no",
            "--max-threads=2000",
            "--fair-sched=try",  # or a busy thread starves the others
            f"--log-file={os.fspath(folder).replace('%', '%%')}/log.%p",
            f"--folder={folder}",
            f"--project={os.path.realpath(root)}",
            *["--caches=yes"] * self.caches,
            *["--stalls=yes"] * self.stalls,
            *["--branches=yes"] * self.branches,
        ]

    def environment(self) -> Mapping[str, str]:
        return super().environment() if self.allocator else LIBC_MALLOC

    def enter(self) -> None:
        super().enter()
        # A module first imported during a test is dropped again where the test restores `sys.modules`.
        from pytest_pmu.backends.valgrind.tool import meter  # noqa: F401

    @classmethod
    def command_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """For `subprocess.run`: a longer timeout, and the environment as valgrind needs it."""
        options = dict(given)
        if given.get("timeout"):
            options["timeout"] *= cls.slowdown
        wanted = os.environ if given.get("env") is None else given["env"]
        environment = {name: value for name, value in wanted.items() if name not in cls.withheld}
        if tools := environment_at_start.get("VALGRIND_LIB"):
            environment["VALGRIND_LIB"] = tools
        if environment != wanted:
            options["env"] = environment
        return options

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

    def explain_death(self, folder: Path, pid: int, status: int, output: str) -> str:
        return failures.explain_death(folder, pid, status, output)
