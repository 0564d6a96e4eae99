"""The folder in which both sides are measured: first with the revision's code, then with today's.

Both sides have the very same paths, links and environment, so none of these can move a count.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.build import Build
from pytest_pmu.against.copying import files_below, is_compiled, remove, remove_bytecode, synchronize
from pytest_pmu.against.export import export, refuse_lfs_pointers
from pytest_pmu.against.ignored_files import share_ignored
from pytest_pmu.against.install import Installation
from pytest_pmu.against.installed import ProjectCode
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.pins import changed_pins, is_pin_file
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
        self.ignored_data: list[Path] = []
        """What the checkout was given of the files that git ignores."""
        self.changed_pins: list[Path] = []
        """The files that ask for other dependencies today than in the revision."""
        self.built = Build(scratch)
        self.installation: Installation | None = None
        # An environment in the working tree is no part of it, even if git has not been told so.
        inside = [p.relative_to(self.today) for p in self._prefixes if p.is_relative_to(self.today)]
        self._outputs = _outputs(invocation, repository)
        left_out = [*inside, *self._outputs]
        self._files = [file for file in repository.files() if not any(map(file.is_relative_to, left_out))]
        ignored = (path for path in repository.ignored() if not any(map(path.is_relative_to, self._outputs)))
        self._ignored = [*ignored, *inside]

    def fill(self, commit: str) -> None:
        """Check the revision out, and put today's tests in the place of its own."""
        pointers = export(self.today, commit, self.top)
        self.changed_pins = changed_pins([*self._files, *files_below(self.top)], self.top, self.today)
        self._carry_tests(keep_in=self.scratch.folder("own-tests"))
        left = [file for file in pointers if file.exists() and file not in self.tests.carried]
        refuse_lfs_pointers(left, self.top, commit)

    def fill_from_working_tree(self, commit: str) -> None:
        """Make it a fresh checkout of today's files. `commit` stands in if there is no HEAD yet."""
        export(self.today, self._repository.head() or commit, self.top)
        for file in list(files_below(self.top)):
            if not os.path.lexists(self.today / file) or (self.today / file).is_dir():
                remove(self.top / file)
        tracked = set(self._repository.files(tracked_only=True))
        for file in (each for path in self._files for each in files_below(self.today, path)):
            if file in tracked or not is_compiled(self.today / file):  # the command builds those anew
                synchronize(self.today / file, self.top / file, self.relocation)
        self._carry_tests(keep_in=None)  # with what git ignores among them, as the revision had

    def _carry_tests(self, keep_in: Path | None) -> None:
        tests = self.tests
        paths = tests.find(self.today, self._files) | tests.configured(self.today)
        # A test or conftest file that has since been removed must not take part either.
        gone = tests.find(self.top, files_below(self.top))
        paths |= {path for path in gone if not os.path.lexists(self.today / path)}
        paths |= tests.find(self.today, (path for path in self._ignored if path.suffix == ".py"))
        tracked = set(self._repository.files(tracked_only=True))
        tests.carry(self.today, self.top, paths, tracked, keep_in)

    def restore_pins(self) -> None:
        """A requirements file among the tests is the revision's own, or both sides would install alike."""
        own = self.scratch.path / "own-tests"
        for file in filter(is_pin_file, files_below(own)):
            synchronize(own / file, self.top / file, self.relocation)

    def install(self, command: str, tick: Callable[[], None]) -> None:
        self.installation = installation = Installation(self.scratch)
        installation.run(command, Path(self.relocation.path(self._root)), self._build_variables(), tick)
        installation.remove_test_runner()
        installation.complete_sources([Path(self.relocation.path(root)) for root in self.code.import_roots])
        shadowed = installation.shadowed()
        self.replaced |= dict.fromkeys(shadowed)
        self.installed -= shadowed

    def build(self, command: str, tick: Callable[[], None]) -> None:
        self.built.run(command, Path(self.relocation.path(self._root)), self._build_variables(), tick)
        self.replaced |= self.built.place(self.code, self.today, self.relocation)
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
        if self.installation:
            self._note_installed(self.installation)
            self.installation.borrow(self.relocation)
        for name, program in self._built_programs().items():
            self.revision_files[self._put_program(name, program)] = Path(shutil.which(name) or name)
        for todays, link in ((self.today / file, self.top / file) for file in self._files):
            if link.is_symlink() and todays.is_symlink() and link.readlink() == todays.readlink():
                synchronize(todays, link, self.relocation)  # it may be absolute, or leave the repository
        empty = self.scratch.folder("empty")
        self.ignored_data = share_ignored(self.today, self.top, self._ignored, self.relocation, empty)
        self._remove_outputs()
        remove_bytecode(self.top)

    def switch_to_today(self) -> None:
        """Turn the checkout into a copy of the working tree, changing only the files that differ."""
        linked = {*(self.today / path for path in (*self._ignored, *self._outputs)), self.scratch.path}
        synchronize(self.today, self.top, self.relocation, linked)
        self._remove_outputs()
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
        for name in self._built_programs():
            self._put_program(name, Path(found) if (found := shutil.which(name)) else None)

    def shown(self, todays: Path) -> str:
        return os.fspath(todays).removeprefix(f"{self.today}/")

    def variables(self) -> dict[str, str]:
        variables = self._variables(self.relocation)
        if user_base := environment.user_base():
            variables["PYTHONUSERBASE"] = self.relocation.path(user_base)
        if self._built_programs():  # ahead of today's, wherever those are installed
            variables["PATH"] = f"{self.scratch.folder('programs')}:{variables.get('PATH', os.defpath)}"
        if own := self.installation:
            variables["PATH"] = f"{own.prefix}/bin:{own.dest}/bin:{variables.get('PATH', os.defpath)}"
            variables["VIRTUAL_ENV"] = os.fspath(own.prefix)
        return variables

    def _remove_outputs(self) -> None:
        for path in (self.top / each for each in self._outputs):
            if path.parent.resolve().is_relative_to(self.top):  # a link may lead to the user's own
                remove(path)

    def _build_variables(self) -> dict[str, str]:
        return self._variables(Relocation({self.today: self.top} | {p: p for p in self._prefixes}))

    def _built_programs(self) -> dict[str, Path]:
        return {} if self.installation else self.built.programs()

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

    def _note_installed(self, installation: Installation) -> None:
        """These files have no place in the working tree, so each gets its name within its folder."""
        for entry in (entry for folder in installation.folders() for entry in folder.iterdir()):
            if not (entry.name.endswith("-info") or environment.is_editable_hook(entry)):
                self._note_files(entry, entry, Path(entry.name))

    def _put_program(self, name: str, program: Path | None) -> Path:
        """Make a name on PATH and in the environment's script folders lead to a program. Returns its file."""
        first, *others = (self._place_of(folder / name) for folder in environment.script_folders())
        others.append(self.scratch.folder("programs") / name)
        for place in (first, *others):
            remove(place)
        if program:
            moves = {**self.copies, self.built.prefix: next(iter(self._prefixes.values()))}
            environment.copy_program(program, first, Relocation(moves))
            for place in others:
                place.symlink_to(first)
        return first.resolve()


def _outputs(invocation: Invocation, repository: Repository) -> list[Path]:
    """What runs of pytest leave in the working tree. Neither side has it, as it differs from run to run."""
    top, tracked = repository.top, repository.files(tracked_only=True)
    inside = [path.relative_to(top) for path in invocation.outputs if top in path.parents]
    return [
        path for path in inside if not any(file.parts[: len(path.parts)] == path.parts for file in tracked)
    ]
