"""The folder in which both sides are measured: first with the revision's code, then with today's.

Both sides have the very same paths, links and environment, so none of these can move a count.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.build import Build
from pytest_pmu.against.copier import Copier
from pytest_pmu.against.copying import files_below, is_compiled, is_real_folder, remove, remove_bytecode
from pytest_pmu.against.environment_copy import EnvironmentCopier, copy_script, write_unless_equal
from pytest_pmu.against.export import export, refuse_lfs_pointers
from pytest_pmu.against.ignored_files import share_ignored, sort_ignored
from pytest_pmu.against.install import Installation
from pytest_pmu.against.installed import ProjectCode
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.left_out import left_out
from pytest_pmu.against.pins import changed_pins, is_pin_file
from pytest_pmu.against.relocation import Relocation, paths_replaced
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.todays_tests import TodaysTests, missing_data
from pytest_pmu.against.variables import moved_variables
from pytest_pmu.errors import PmuError


class Checkout:
    def __init__(
        self, invocation: Invocation, repository: Repository, scratch: Scratch, show: Callable[[str], None]
    ) -> None:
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
        self._parts = environment.own_parts()
        is_other_software = environment.other_software(self._parts, (self.today, scratch.path))
        self.relocation = Relocation({**self.copies, scratch.path: scratch.path}, is_other_software)
        self.code = ProjectCode(self._root, self.today)
        self.tests = TodaysTests(invocation)
        self.installed = {copy for site in environment.site_folders() for copy in self.code.copies_in(site)}
        """Today's code in the site folders. The revision never sees it."""
        self.replaced: dict[Path, Path | None] = dict.fromkeys(self.installed)
        """What the revision has in the place of entries of the site folders."""
        self.revision_files: dict[Path, Path] = {}
        """The code under comparison, which excludes today's tests. Each file has the place of today's."""
        self.ignored_data: list[Path] = []
        """What the checkout was given of the files that git ignores."""
        self.changed_pins: dict[str, Path] = {}
        """The distributions that are asked for differently today, each with a file that does so."""
        self.built: Build | None = None
        self.installation: Installation | None = None
        # An environment in the working tree is no part of it, even if git has not been told so.
        inside = [p.relative_to(self.today) for p in self._prefixes if p.is_relative_to(self.today)]
        ignored = repository.ignored()
        self._left_out = left_out(invocation, repository, ignored)
        absent = {*inside, *self._left_out}
        self._files = [file for file in repository.files() if absent.isdisjoint((file, *file.parents))]
        ignored = [path for path in ignored if absent.isdisjoint((path, *path.parents))]
        self._ignored = sort_ignored(self.today, ignored)
        self._ignored.code.extend(inside)
        # Conda's base environment holds every package that it has ever downloaded.
        downloads = (prefix / "pkgs" for prefix in self._prefixes if (prefix / "conda-meta").exists())
        uncopied = [*downloads, *(self.today / path for path in self._left_out)]
        self.copier = Copier(scratch, self.relocation, uncopied, invocation.copy_limit, show)
        self._environment = EnvironmentCopier(self.copier, self.relocation, self._parts)

    def check_size(self, *, today_follows: bool) -> None:
        """Refuse what is too large to copy, before anything is built or measured."""
        for part in self._parts:
            self.copier.copy_of(part)
        for path in (*self._ignored.large, *(self._ignored.code if today_follows else ())):
            if is_real_folder(self.today / path) and self.today / path not in self._prefixes:
                self.copier.copy_of(self.today / path)

    def fill(self, commit: str) -> None:
        """Check the revision out, and put today's tests in the place of its own."""
        pointers = export(self.today, commit, self.top)
        self.changed_pins = changed_pins([*self._files, *files_below(self.top)], self.top, self.today)
        self._carry_tests(keep_in=self.scratch.folder("own-tests"))
        left = [file for file in pointers if file.exists() and file not in self.tests.carried]
        refuse_lfs_pointers(left, self.top, commit)
        self._detach()

    def fill_from_working_tree(self, commit: str) -> None:
        """Make it a fresh checkout of today's files. `commit` stands in if there is no HEAD yet."""
        export(self.today, self._repository.head() or commit, self.top)
        for file in list(files_below(self.top)):
            if not os.path.lexists(self.today / file) or (self.today / file).is_dir():
                remove(self.top / file)
        tracked = set(self._repository.files(tracked_only=True))
        for file in (each for path in self._files for each in files_below(self.today, path)):
            if file in tracked or not is_compiled(self.today / file):  # the command builds those anew
                self.copier.synchronize(self.today / file, self.top / file)
        self._carry_tests(keep_in=None)  # with what git ignores among them, as the revision had
        self._detach()

    def _carry_tests(self, keep_in: Path | None) -> None:
        tests = self.tests
        paths = tests.find(self.today, self._files) | tests.configured(self.today)
        # A test or conftest file that has since been removed must not take part either.
        gone = tests.find(self.top, files_below(self.top))
        paths |= {path for path in gone if not os.path.lexists(self.today / path)}
        paths |= tests.find(self.today, (path for path in self._ignored.code if path.suffix == ".py"))
        tracked = set(self._repository.files(tracked_only=True))
        tests.carry(self.copier, self.today, self.top, paths, tracked, keep_in, self._ignored.large)

    def restore_pins(self) -> None:
        """A requirements file among the tests is the revision's own, or both sides would install alike."""
        own = self.scratch.path / "own-tests"
        for file in filter(is_pin_file, files_below(own)):
            self.copier.synchronize(own / file, self.top / file)

    def install(self, command: str, tick: Callable[[], None]) -> None:
        self.installation = installation = Installation(self.scratch, self.relocation)
        self._run_in(installation, command, tick)
        installation.remove_test_runner()
        installation.complete_sources([Path(self.relocation.path(root)) for root in self.code.import_roots])
        shadowed = installation.shadowed()
        self.replaced |= dict.fromkeys(shadowed)
        self.installed -= shadowed

    def build(self, command: str, tick: Callable[[], None]) -> None:
        self.built = Build(self.scratch, self.relocation)
        self._run_in(self.built, command, tick)
        self.replaced |= self.built.place(self.code, self.today)
        for todays, built in self.replaced.items():
            if built and todays.is_dir() and built.is_dir():  # tests that are installed with their package
                self.tests.carry(self.copier, todays, built, self.tests.find(todays, files_below(todays)))

    def finish(self) -> None:
        """Complete the checkout after the build, which needs the revision's own pyproject.toml."""
        # Or `git status` would read every file, and so hide which of them the tests use.
        (self.top / ".git" / "index").unlink(missing_ok=True)
        late = missing_data(self.today, self.top, self._files) | self.tests.configuration(self.today)
        self.tests.carry(self.copier, self.today, self.top, late)
        self._copy_environment()
        self._note_files(self.top, self.top, self.today)
        for todays, built in self.replaced.items():
            if built:
                self.copier.synchronize(built, self._place_of(todays))
                if not (built.name.endswith("-info") or environment.is_editable_hook(built)):
                    self._note_files(built, self._place_of(todays), todays)
        if self.installation:
            self._note_installed(self.installation)
            self.installation.borrow()
        for name, program in self._built_programs().items():
            self.revision_files[self._put_program(name, program)] = Path(shutil.which(name) or name)
        for todays, link in ((self.today / file, self.top / file) for file in self._files):
            if link.is_symlink() and todays.is_symlink() and link.readlink() == todays.readlink():
                self.copier.synchronize(todays, link)  # it may be absolute, or leave the repository
        empty = self.scratch.folder("empty")
        self.ignored_data = share_ignored(
            self.today, self.top, self._ignored, self.copier, self.relocation, empty
        )
        self._remove_left_out()
        remove_bytecode(self.top)
        self.copier.complete()

    def switch_to_today(self) -> None:
        """Turn the checkout into a copy of the working tree, and undo what the revision's tests have done.

        Only the files that differ are changed.
        """
        self.copier.restore()
        for beside in set(self.top.parent.iterdir()) - {self.top}:
            remove(beside)
        self._copy_environment()
        linked = {self.today / path for path in (*self._ignored.data, *self._ignored.code)}
        self.copier.synchronize(self.today, self.top, linked)
        if head := self._repository.head():
            with suppress(FileNotFoundError):  # the revision's tests have removed the repository
                write_unless_equal(self.top / ".git" / "HEAD", f"{head}\n".encode("ascii"))
        for todays in self.replaced:
            if text := self._environment.moved_text(todays):  # as it is, it leads to the working tree
                write_unless_equal(self._place_of(todays), text)
            else:
                self.copier.synchronize(todays, self._place_of(todays))
        for name in self._built_programs():
            self._put_program(name, Path(found) if (found := shutil.which(name)) else None)
        self.copier.complete()

    def shown(self, todays: Path) -> str:
        return os.fspath(todays).removeprefix(f"{self.today}/")

    def variables(self) -> dict[str, str]:
        variables = moved_variables(self.relocation, self._prefixes)
        if self._built_programs():  # ahead of today's, wherever those are installed
            variables["PATH"] = f"{self.scratch.folder('programs')}:{variables.get('PATH', os.defpath)}"
        if own := self.installation:
            variables["PATH"] = f"{own.prefix}/bin:{own.dest}/bin:{variables.get('PATH', os.defpath)}"
            variables["VIRTUAL_ENV"] = os.fspath(own.prefix)
        return variables

    def _copy_environment(self) -> None:
        for original, copy in self._prefixes.items():
            self._environment.create(original, copy, self.replaced)

    def _detach(self) -> None:
        """After git or a command has written files, and before any of them runs."""
        self._remove_left_out()
        for folder in (self.top, self.scratch.folder("build"), self.scratch.folder("own-tests")):
            self.copier.detach(folder)
        self.copier.complete()

    def _remove_left_out(self) -> None:
        for path in (self.top / each for each in self._left_out):
            if path.parent.resolve().is_relative_to(self.top):  # a link may lead elsewhere
                remove(path)

    def _run_in(self, place: Build | Installation, command: str, tick: Callable[[], None]) -> None:
        """The command gets copies too, and the tests get them afresh, shaped by what it has made."""
        self._copy_environment()
        command = paths_replaced(command, self._for_a_command)
        self.copier.complete()
        variables = moved_variables(self.relocation, self._prefixes)
        place.run(command, Path(self.relocation.path(self._root)), variables, tick)
        for copy in self._prefixes.values():
            remove(copy)
        self.copier.restore()
        self._detach()

    def _for_a_command(self, path: str) -> str:
        """A file that the fresh checkout lacks, such as an ignored wheel, gets a copy of its own."""
        moved = self.relocation.path(path)
        if os.path.exists(path) and not os.path.lexists(moved):
            return os.fspath(self.copier.copy_of(Path(path)))
        return moved

    def _built_programs(self) -> dict[str, Path]:
        return self.built.programs() if self.built else {}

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
        if program and self.built:
            moves = {**self.copies, self.built.prefix: next(iter(self._prefixes.values()))}
            if not copy_script(program, first, Relocation(moves)):
                first.symlink_to(self.copier.destination(program, first))
            for place in others:
                place.symlink_to(first)
        return first.resolve()
