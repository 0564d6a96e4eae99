"""One side of a comparison. It is built when it is first needed, and put back as it was for each use."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.against.baseline_checks import Imports, refuse_installed_copy
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.start import start_in
from pytest_pmu.copying import NEVER_COPIED, copy_file, put_in_order
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import Job, PassResult
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.room import NO_ROOM, lack_of_room
from pytest_pmu.workers.pool import Pool, Site
from pytest_pmu.workers.probes import Watch
from pytest_pmu.workers.snapshot import FolderSnapshot
from pytest_pmu.workers.start import Start

OpenPool = Callable[[Sequence[PlannedTest], Start, Site], Pool]


class Context(NamedTuple):
    """What both sides have in common."""

    invocation: Invocation
    scratch: Scratch
    open_pool: OpenPool
    show: Callable[[str], None]
    """It gets the progress as text: a line for each step, which grows by a character for each test."""


class Turns:
    """An `Executor` that puts its side's files in place for each use. Its workers wait in between."""

    def __init__(self, pool: Pool, move_in: Callable[[], None]) -> None:
        self.root, self._pool, self._move_in = pool.root, pool, move_in

    def run(self, jobs: Sequence[Job], activity: str, on_result: Callable[[Job, PassResult], None]) -> None:
        self._move_in()
        self._pool.run(jobs, activity, on_result)

    def end_workers(self) -> None:
        self._move_in()
        self._pool.close()
        self._pool.never_started.clear()


class Side:
    def __init__(self, context: Context, commit: str, label: str | None) -> None:
        """With a `label` it is that commit's code. Without one it is today's."""
        self._context, self._commit, self._label = context, commit, label
        self._built: tuple[Checkout, Start, FolderSnapshot] | None = None
        self._is_fresh = True
        """Nothing has run since it was built."""
        self.imports: Imports = set()
        self.installed: dict[str, str] = {}
        """The releases of the dependencies that the command installed."""

    @property
    def checkout(self) -> Checkout:
        """Its files are then in their place."""
        self._move_in()
        self._built = self._built or self._build()
        return self._built[0]

    @contextmanager
    def pool(
        self, tests: Sequence[PlannedTest], own_files: Collection[Path] = (), watch: Watch | None = None
    ) -> Iterator[Pool]:
        """`own_files` are the revision's own tests, to take the place of today's, or are today's new data."""
        checkout, scratch = self.checkout, self._context.scratch
        assert self._built
        _, start, as_built = self._built
        if not self._is_fresh:  # the two sides share the copies that last
            checkout.restore_copies()
        self._is_fresh = False
        new_data = checkout.new_data.files.intersection(own_files)
        checkout.tests.carry(checkout.copier, checkout.today, checkout.top, new_data)
        for file in set(own_files) - new_data:
            checkout.copier.synchronize(checkout.own_tests / file, checkout.top / file)
        checkout.copier.complete()
        working_tree = os.fspath(checkout.today), os.fspath(checkout.top)
        backups = {checkout.top: scratch.path / "backup", **checkout.copier.small_copies(but=checkout.parts)}
        site = Site(backups, scratch.folder("w"), working_tree, watch)
        with closing(self._context.open_pool(tests, start, site)) as pool:
            yield pool
        # Tests that failed for this would pass for ones that the revision cannot run.
        if lack_of_room(scratch.path):
            raise PmuError(NO_ROOM)
        files = {Path(os.path.realpath(file)): name for name, file in sorted(pool.modules.items()) if file}
        self.imports |= {(name, checkout.copier.original(file)) for file, name in files.items()}
        if not as_built.restore():
            raise PmuError(f"a test has changed the backup of the checkout, in {scratch.path}.")

    @contextmanager
    def taking_turns(self, tests: Sequence[PlannedTest], own_files: Collection[Path] = ()) -> Iterator[Turns]:
        """As `pool`, while the other side is in use too."""
        with self.pool(tests, own_files) as pool:
            try:
                yield Turns(pool, self._move_in)
            finally:
                self._move_in()

    def _move_in(self) -> None:
        self._context.scratch.switch_to("revision" if self._label else "today")

    def _build(self) -> tuple[Checkout, Start, FolderSnapshot]:
        invocation, scratch, _, show = self._context
        command = invocation.command
        checkout = Checkout(invocation, Repository(invocation.root), scratch, show)
        checkout.check_size(with_ignored_code=not (command or self._label))
        if self._label:
            checkout.fill(self._commit)
            if command:
                checkout.restore_pins()
        else:
            checkout.fill_from_working_tree(self._commit)
        if command:
            name = self._label or "today's code"
            show(f"\npmu: {'installing' if command.option == '--pmu-install' else 'building'} {name} ")
            try:
                checkout.build(command, lambda: show("."))
            except PmuError as error:
                raise PmuError(str(error) if self._label else f"on {name}, {error}") from None
        refuse_installed_copy(checkout)
        checkout.finish()
        if own := checkout.installation:
            self.installed = {
                each.name: each.release for each in own.distributions() if not own.is_project(each)
            }
        elif not self._label:
            checkout.add_users_build()
        put_in_order(checkout.top, scratch.path / "spare")
        backup, ignore = scratch.path / "backup", shutil.ignore_patterns(*NEVER_COPIED)
        shutil.copytree(checkout.top, backup, symlinks=True, ignore=ignore, copy_function=copy_file)
        return checkout, start_in(checkout, invocation), FolderSnapshot({checkout.top: backup})
