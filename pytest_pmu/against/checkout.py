"""A revision, ready to run: its code, today's tests, and a Python environment that leads to them."""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.build import Build
from pytest_pmu.against.bytecode import match_bytecode
from pytest_pmu.against.installed import ProjectCode
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.todays_tests import TodaysTests, files_below, missing_data
from pytest_pmu.errors import PmuError
from pytest_pmu.git import without_git_locations

_UNMOVED_VARIABLES = ("HOME", "TMPDIR", "SHELL", "PYTHONPYCACHEPREFIX")


class Checkout:
    def __init__(self, invocation: Invocation, repository: Repository, scratch: Scratch) -> None:
        self._root = invocation.root
        self._repository = repository
        self.scratch = scratch
        self.today = repository.top
        self.top = scratch.as_long_as(self.today.parent, "t") / (self.today.name or "root")
        if self.today in environment.prefixes():
            raise PmuError(f"{self.today} is both the repository and the environment. Use a .venv in it.")
        self._prefixes = {
            prefix: scratch.as_long_as(prefix, str(n)) for n, prefix in enumerate(environment.prefixes())
        }
        self.relocation = Relocation({**self._prefixes, self.today: self.top, scratch.path: scratch.path})
        self.code = ProjectCode(self._root, self.today)
        self.tests = TodaysTests(invocation, self.relocation)
        self.installed = {copy for site in environment.site_folders() for copy in self.code.copies_in(site)}
        """Today's code in the site folders. The revision never sees it."""
        self.replaced: dict[Path, Path | None] = dict.fromkeys(self.installed)
        self._programs: dict[str, Path] = {}
        self._files = repository.files()

    def fill(self, commit: str) -> None:
        self._repository.export(commit, self.top)
        tests = self.tests
        paths = tests.find(self.today, self._files) | tests.configured(self.today)
        # A test or conftest file that has since been removed must not take part either.
        gone = tests.find(self.top, files_below(self.top))
        paths |= {path for path in gone if not os.path.lexists(self.today / path)}
        ignored_tests = (path for path in self._repository.ignored() if path.suffix == ".py")
        paths |= tests.find(self.today, ignored_tests)
        tests.carry(self.today, self.top, paths, set(self._repository.files(tracked_only=True)))

    def build(self, command: str, tick: Callable[[], None]) -> None:
        build = Build(self.scratch)
        variables = self._variables(Relocation({self.today: self.top} | {p: p for p in self._prefixes}))
        build.run(command, Path(self.relocation.path(self._root)), variables, tick)
        self.replaced |= build.place(self.code, self.today, self.relocation)
        self._programs = build.programs(self.relocation)
        for todays, built in self.replaced.items():
            if built and todays.is_dir() and built.is_dir():  # tests that are installed with their package
                self.tests.carry(todays, built, self.tests.find(todays, files_below(todays)))

    def finish(self) -> None:
        """Complete the checkout after the build, which needs the revision's own pyproject.toml."""
        # Or `git status` would read every file, and so hide which of them the tests use.
        (self.top / ".git" / "index").unlink(missing_ok=True)
        late = missing_data(self.today, self.top, self._files, self._repository.ignored())
        self.tests.carry(self.today, self.top, late | self.tests.configuration(self.today))
        programs = {to / name: p for name, p in self._programs.items() for to in environment.script_folders()}
        for original, copy in self._prefixes.items():
            environment.EnvironmentCopier(self.relocation, self.replaced | programs).create(original, copy)
        for file, todays in self.files():
            match_bytecode(todays, file)

    def files(self) -> Iterator[tuple[Path, Path]]:
        """Each file of the checkout and of the build, with the place of today's."""
        yield from ((self.top / file, self.today / file) for file in files_below(self.top))
        for todays, built in self.replaced.items():
            if built and not built.name.endswith(("-info", ".pth")):
                yield from ((built / file, todays / file) for file in files_below(built))
        yield from ((file, Path(shutil.which(name) or name)) for name, file in self._programs.items())

    def is_revisions(self, file: Path) -> bool:
        """Whether a file is the code under comparison, and not a part of today's tests."""
        ours = file.is_relative_to(self.top) or file.is_relative_to(self.scratch.path / "build")
        return ours and file not in self.tests.carried

    def variables(self) -> dict[str, str]:
        variables = self._variables(self.relocation)
        if user_base := environment.user_base():
            variables["PYTHONUSERBASE"] = self.relocation.path(user_base)
        if self._programs:  # ahead of today's, wherever those are installed
            folder = self.scratch.folder("programs")
            for name, program in self._programs.items():
                (folder / name).symlink_to(program)
            variables["PATH"] = f"{folder}{os.pathsep}{variables.get('PATH', os.defpath)}"
        return variables

    def _variables(self, relocation: Relocation) -> dict[str, str]:
        return {
            name: value if name in _UNMOVED_VARIABLES else relocation.search_path(value)
            for name, value in without_git_locations(os.environ).items()
        }


def differs(file: Path, todays: Path) -> bool:
    return not (todays.is_file() and file.is_file() and filecmp.cmp(file, todays, shallow=False))
