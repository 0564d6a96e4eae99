"""One side's files: a checkout, and a copy of the Python environment that leads to it.

Both sides have the very same paths, links and environment, so none of these can move a count.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.copier import Copier
from pytest_pmu.against.environment_copy import EnvironmentCopier
from pytest_pmu.against.export import export, refuse_lfs_pointers
from pytest_pmu.against.ignored_files import VERSION_FILES, share_ignored, sort_ignored
from pytest_pmu.against.install import Installation
from pytest_pmu.against.installed import ProjectCode, module_name
from pytest_pmu.against.installers import AUTO
from pytest_pmu.against.invocation import Command, Invocation
from pytest_pmu.against.left_out import left_out
from pytest_pmu.against.new_data import NewData
from pytest_pmu.against.pin_files import is_pin_file
from pytest_pmu.against.pins import Pin, pins_in
from pytest_pmu.against.relocation import Relocation, paths_replaced
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.todays_tests import TodaysTests
from pytest_pmu.against.variables import moved_variables
from pytest_pmu.copying import files_below, is_compiled, is_real_folder, remove, remove_bytecode
from pytest_pmu.errors import PmuError
from pytest_pmu.sessions.packages import versions


class Checkout:
    def __init__(
        self, invocation: Invocation, repository: Repository, scratch: Scratch, show: Callable[[str], None]
    ) -> None:
        self._root, self._variables = invocation.root, invocation.start.environment
        self._repository, self._started_in = repository, invocation.start.directory
        self.scratch = scratch
        self.today = repository.top
        self.top = scratch.folder("tree") / (self.today.name or "root")
        self.own_tests = scratch.folder("own-tests")
        """The revision's tests and settings, in whose place the checkout has today's."""
        if self.today in environment.prefixes():
            raise PmuError(f"{self.today} is both the repository and the environment. Use a .venv in it.")
        self._prefixes = {prefix: scratch.path / f"env{n}" for n, prefix in enumerate(environment.prefixes())}
        self.copies = {**self._prefixes, self.today: self.top}
        """The working tree and the Python environment, each with its copy."""
        self.parts = environment.own_parts()
        is_other_software = environment.other_software(self.parts, (self.today, scratch.path))
        self.relocation = Relocation({**self.copies, scratch.path: scratch.path}, is_other_software)
        self.code = ProjectCode(self._root, self.today)
        self.tests = TodaysTests(invocation)
        self.installed = {copy for site in environment.site_folders() for copy in self.code.copies_in(site)}
        """Today's code in the site folders. The revision never sees it."""
        self.hidden = set(self.installed)
        """The entries of the site folders that the copy of the environment lacks."""
        self.revision_files: dict[Path, Path] = {}
        """The code under comparison, which excludes today's tests. Each file has the place of today's."""
        self.new_data = NewData(self.today, self.top, ())
        self.pins: list[Pin] = []
        self.installation: Installation | None = None
        # An environment in the working tree is no part of it, even if git has not been told so.
        inside = [p.relative_to(self.today) for p in self._prefixes if p.is_relative_to(self.today)]
        ignored = repository.ignored()
        self._left_out = left_out(invocation, repository, ignored)
        absent = {*inside, *self._left_out}
        self._files = [file for file in repository.files() if absent.isdisjoint((file, *file.parents))]
        ignored = [path for path in ignored if absent.isdisjoint((path, *path.parents))]
        self._ignored = sort_ignored(self.today, ignored)
        built = (path for path in self._ignored.code if path.name not in VERSION_FILES)
        self.users_build = set() if invocation.command else set(built)
        """The ignored code, which only today's side has."""
        self._ignored.code.extend(inside)
        # Conda's base environment holds every package that it has ever downloaded.
        downloads = (prefix / "pkgs" for prefix in self._prefixes if (prefix / "conda-meta").exists())
        uncopied = [*downloads, *(self.today / path for path in self._left_out)]
        self.copier = Copier(scratch, self.relocation, uncopied, invocation.copy_limit, show)
        self._environment = EnvironmentCopier(self.copier, self.relocation, self.parts)

    def check_size(self, *, with_ignored_code: bool) -> None:
        """Refuse what is too large to copy, before anything is built or measured."""
        for part in self.parts:
            self.copier.copy_of(part)
        for path in (*self._ignored.large, *(self._ignored.code if with_ignored_code else ())):
            if is_real_folder(self.today / path) and self.today / path not in self._prefixes:
                self.copier.copy_of(self.today / path)

    def fill(self, commit: str) -> None:
        """Check the revision out, and put today's tests in the place of its own."""
        pointers = export(self.today, commit, self.top)
        self.pins = pins_in(self.top, files_below(self.top), self._root.relative_to(self.today))
        self._carry_tests(keep_in=self.own_tests)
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
        self.pins = pins_in(self.top, files_below(self.top), self._root.relative_to(self.today))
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
        """A requirements file among the tests is the revision's own, or both sides would be built alike."""
        for file in filter(is_pin_file, files_below(self.own_tests)):
            self.copier.synchronize(self.own_tests / file, self.top / file)

    def build(self, command: Command, tick: Callable[[], None]) -> None:
        """The command gets copies too, and the tests get them afresh, shaped by what it has made."""
        self.installation = installation = Installation(self.scratch, self.relocation)
        self._copy_environment()
        command = command._replace(text=paths_replaced(command.text, self._for_a_command))
        self.copier.complete()
        variables = moved_variables(self._variables, self.relocation, self._prefixes)
        # As `pytest-pmu install` would there. pytest's root may be that of several projects.
        is_as_started = command.text == AUTO and self._started_in.is_relative_to(self._root)
        folder = self._started_in if is_as_started else self._root
        installation.run(command, Path(self.relocation.path(folder)), variables, tick)
        for copy in self._prefixes.values():
            remove(copy)
        self.copier.restore()
        self._detach()
        installation.remove_test_runner()
        installation.complete_sources([Path(self.relocation.path(root)) for root in self.code.import_roots])
        shadowed = installation.shadowed()
        self.hidden |= shadowed
        self.installed -= shadowed

    def finish(self) -> None:
        """Complete the checkout after the build, which needs the revision's own pyproject.toml."""
        # Or `git status` would read every file, and so hide which of them the tests use.
        (self.top / ".git" / "index").unlink(missing_ok=True)
        settings = self.tests.configuration(self.today)
        for file in settings:
            self.copier.synchronize(self.top / file, self.own_tests / file)
        self.tests.carry(self.copier, self.today, self.top, settings)
        self.new_data = NewData(self.today, self.top, self._files)
        self._copy_environment()
        self._note_files(self.top, self.top, self.today)
        if self.installation:
            self._note_installed(self.installation)
            self.installation.borrow()
        for todays, link in ((self.today / file, self.top / file) for file in self._files):
            if link.is_symlink() and todays.is_symlink() and link.readlink() == todays.readlink():
                self.copier.synchronize(todays, link)  # it may be absolute, or leave the repository
        empty = self.scratch.folder("empty")
        share_ignored(self.today, self.top, self._ignored, self.copier, self.relocation, empty)
        self._remove_left_out()
        remove_bytecode(self.top)
        self.copier.complete()

    def add_users_build(self) -> None:
        """For today's side, if no command builds it: all that the working tree and the environment have."""
        linked = {self.today / path for path in (*self._ignored.data, *self._ignored.code)}
        self.copier.synchronize(self.today, self.top, linked)
        self.hidden = set()
        self._copy_environment()
        self.copier.complete()

    def restore_copies(self) -> None:
        """Undo what tests have done around the checkout: to the environment, and to the ends of its links."""
        self.copier.restore()
        for beside in set(self.top.parent.iterdir()) - {self.top}:
            remove(beside)
        self._copy_environment()
        self.copier.complete()

    def is_users_build(self, file: Path) -> bool:
        inside = file.is_relative_to(self.top) and file not in self.tests.carried
        return inside and any(file.is_relative_to(self.top / path) for path in self.users_build)

    def packages_with(self, files: Iterable[Path]) -> dict[str, str]:
        """The versions of the dependencies that the command installed, and that have any of these files."""
        folders = self.installation.folders() if self.installation else []
        inside = (file.relative_to(each) for file in files for each in folders if file.is_relative_to(each))
        modules = {module_name(Path(file.parts[0])) for file in inside}
        return versions(map(os.fspath, folders), Path(self.relocation.path(self._root)), modules)

    def shown(self, todays: Path) -> str:
        return os.fspath(todays).removeprefix(f"{self.today}/")

    def variables(self) -> dict[str, str]:
        variables = moved_variables(self._variables, self.relocation, self._prefixes)
        if own := self.installation:
            variables["PATH"] = f"{own.prefix}/bin:{own.dest}/bin:{variables.get('PATH', os.defpath)}"
            variables["VIRTUAL_ENV"] = os.fspath(own.prefix)
        return variables

    def _copy_environment(self) -> None:
        for original, copy in self._prefixes.items():
            self._environment.create(original, copy, self.hidden)

    def _detach(self) -> None:
        """After git or a command has written files, and before any of them runs."""
        self._remove_left_out()
        for folder in (self.top, self.scratch.folder("build"), self.own_tests):
            self.copier.detach(folder)
        self.copier.complete()

    def _remove_left_out(self) -> None:
        for path in (self.top / each for each in self._left_out):
            if path.parent.resolve().is_relative_to(self.top):  # a link may lead elsewhere
                remove(path)

    def _for_a_command(self, path: str) -> str:
        """A file that the fresh checkout lacks, such as an ignored wheel, gets a copy of its own."""
        moved = self.relocation.path(path)
        if os.path.exists(path) and not os.path.lexists(moved):
            return os.fspath(self.copier.copy_of(Path(path)))
        return moved

    def _note_files(self, folder: Path, place: Path, todays: Path) -> None:
        for file in files_below(folder):
            if folder / file not in self.tests.carried:
                self.revision_files[place / file] = todays / file

    def _note_installed(self, installation: Installation) -> None:
        """These files have no place in the working tree, so each gets its name within its folder."""
        for entry in (entry for folder in installation.folders() for entry in folder.iterdir()):
            if not (entry.name.endswith("-info") or environment.is_editable_hook(entry)):
                self._note_files(entry, entry, Path(entry.name))
