"""The folder in which both sides are measured: first with the revision's code, then with today's.

Both sides have the very same paths, links and environment, so none of these can move a count.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.build import Build
from pytest_pmu.against.copying import files_below, remove, remove_bytecode, synchronize
from pytest_pmu.against.export import export, refuse_lfs_pointers
from pytest_pmu.against.ignored_files import share_ignored
from pytest_pmu.against.installed import ProjectCode
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.todays_tests import TodaysTests, missing_data
from pytest_pmu.errors import PmuError
from pytest_pmu.git import without_git_locations

_UNMOVED_VARIABLES = ("HOME", "SHELL", "PYTHONPYCACHEPREFIX")


class Checkout:
    def __init__(self, invocation: Invocation, repository: Repository, scratch: Scratch) -> None:
        self._root = invocation.root
        self._repository = repository
        self.scratch = scratch
        self.today = repository.top
        self.top = scratch.folder("tree") / (self.today.name or "root")
        if self.today in environment.prefixes():
            raise PmuError(f"{self.today} is both the repository and the environment. Use a .venv in it.")
        self._prefixes = {prefix: scratch.path / f"env{n}" for n, prefix in enumerate(environment.prefixes())}
        self.copies = {**self._prefixes, self.today: self.top}
        """The working tree and the Python environment, each with its copy."""
        self.relocation = Relocation({**self.copies, scratch.path: scratch.path})
        self.code = ProjectCode(self._root, self.today)
        self.tests = TodaysTests(invocation, self.relocation)
        self.installed = {copy for site in environment.site_folders() for copy in self.code.copies_in(site)}
        """Today's code in the site folders. The revision never sees it."""
        self.replaced: dict[Path, Path | None] = dict.fromkeys(self.installed)
        """What the revision has in the place of entries of the site folders."""
        self.revision_files: dict[Path, Path] = {}
        """The code under comparison, which excludes today's tests. Each file has the place of today's."""
        self._build = Build(scratch)
        # An environment in the working tree is no part of it, even if git has not been told so.
        inside = [p.relative_to(self.today) for p in self._prefixes if p.is_relative_to(self.today)]
        self._files = [file for file in repository.files() if not any(map(file.is_relative_to, inside))]
        self._ignored = [*repository.ignored(), *inside]

    def fill(self, commit: str) -> None:
        """Check the revision out, and put today's tests in the place of its own."""
        pointers = export(self.today, commit, self.top)
        tests = self.tests
        paths = tests.find(self.today, self._files) | tests.configured(self.today)
        # A test or conftest file that has since been removed must not take part either.
        gone = tests.find(self.top, files_below(self.top))
        paths |= {path for path in gone if not os.path.lexists(self.today / path)}
        paths |= tests.find(self.today, (path for path in self._ignored if path.suffix == ".py"))
        tracked = set(self._repository.files(tracked_only=True))
        tests.carry(self.today, self.top, paths, tracked, keep_in=self.scratch.folder("own-tests"))
        left = [file for file in pointers if file.exists() and file not in tests.carried]
        refuse_lfs_pointers(left, self.top, commit)

    def build(self, command: str, tick: Callable[[], None]) -> None:
        variables = self._variables(Relocation({self.today: self.top} | {p: p for p in self._prefixes}))
        self._build.run(command, Path(self.relocation.path(self._root)), variables, tick)
        self.replaced |= self._build.place(self.code, self.today, self.relocation)
        for todays, built in self.replaced.items():
            if built and todays.is_dir() and built.is_dir():  # tests that are installed with their package
                self.tests.carry(todays, built, self.tests.find(todays, files_below(todays)))

    def finish(self) -> None:
        """Complete the checkout after the build, which needs the revision's own pyproject.toml."""
        # Or `git status` would read every file, and so hide which of them the tests use.
        (self.top / ".git" / "index").unlink(missing_ok=True)
        late = missing_data(self.today, self.top, self._files) | self.tests.configuration(self.today)
        self.tests.carry(self.today, self.top, late)
        for original, copy in self._prefixes.items():
            environment.EnvironmentCopier(self.relocation, self.replaced).create(original, copy)
        self._note_files(self.top, self.top, self.today)
        for todays, built in self.replaced.items():
            if built:
                synchronize(built, self._place_of(todays), self.relocation)
                if not (built.name.endswith("-info") or environment.is_editable_hook(built)):
                    self._note_files(built, self._place_of(todays), todays)
        for name, program in self._build.programs().items():
            self.revision_files[self._put_program(name, program)] = Path(shutil.which(name) or name)
        for todays, link in ((self.today / file, self.top / file) for file in self._files):
            if link.is_symlink() and todays.is_symlink() and link.readlink() == todays.readlink():
                synchronize(todays, link, self.relocation)  # it may be absolute, or leave the repository
        share_ignored(self.today, self.top, self._ignored, self.relocation, self.scratch.folder("empty"))
        remove_bytecode(self.top)

    def switch_to_today(self) -> None:
        """Turn the checkout into a copy of the working tree, changing only the files that differ."""
        linked = {*(self.today / path for path in self._ignored), self.scratch.path}
        synchronize(self.today, self.top, self.relocation, linked)
        if head := self._repository.head():
            (self.top / ".git" / "HEAD").write_text(f"{head}\n", encoding="ascii")
        copier = environment.EnvironmentCopier(self.relocation, ())
        for todays in self.replaced:
            place = self._place_of(todays)
            if not (text := copier.moved_text(todays)):
                synchronize(todays, place, self.relocation)
            elif not place.exists() or place.read_bytes() != text:  # as it is, it leads to the working tree
                remove(place)
                place.write_bytes(text)
        for name in self._build.programs():
            self._put_program(name, Path(found) if (found := shutil.which(name)) else None)

    def shown(self, todays: Path) -> str:
        return os.fspath(todays).removeprefix(f"{self.today}/")

    def variables(self) -> dict[str, str]:
        variables = self._variables(self.relocation)
        if user_base := environment.user_base():
            variables["PYTHONUSERBASE"] = self.relocation.path(user_base)
        if self._build.programs():  # ahead of today's, wherever those are installed
            variables["PATH"] = f"{self.scratch.folder('programs')}:{variables.get('PATH', os.defpath)}"
        return variables

    def _variables(self, relocation: Relocation) -> dict[str, str]:
        return {
            name: value if name in _UNMOVED_VARIABLES else relocation.search_path(value)
            for name, value in without_git_locations(os.environ).items()
        }

    def _place_of(self, todays: Path) -> Path:
        return Path(self.relocation.path(todays.parent), todays.name)

    def _note_files(self, folder: Path, place: Path, todays: Path) -> None:
        for file in files_below(folder):
            if folder / file not in self.tests.carried:
                self.revision_files[place / file] = todays / file

    def _put_program(self, name: str, program: Path | None) -> Path:
        """Make a name on PATH and in the environment's script folders lead to a program. Returns its file."""
        first, *others = (self._place_of(folder / name) for folder in environment.script_folders())
        others.append(self.scratch.folder("programs") / name)
        for place in (first, *others):
            remove(place)
        if program:
            moves = {**self.copies, self._build.prefix: next(iter(self._prefixes.values()))}
            environment.copy_program(program, first, Relocation(moves))
            for place in others:
                place.symlink_to(first)
        return first.resolve()
