"""What a run is compared with."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_pmu.gate.compare import by_test
from pytest_pmu.measure.planned import Figures, PlannedTest, Result
from pytest_pmu.measure.settle import Measure
from pytest_pmu.model import Acceptance, Frame, Note, Session
from pytest_pmu.plugin.executors import Workers

if TYPE_CHECKING:
    from pytest_pmu.workers.pool import Pool


class Baseline:
    """A stored session, or an empty one in a run that only records. A subclass measures a revision."""

    def __init__(self, session: Session, workers: Workers, path: Path | None = None) -> None:
        self.session, self.path, self._workers = session, path, workers
        self.measure: Measure | None = None
        self.acceptances: tuple[Acceptance, ...] = ()
        self.notes: Sequence[str] = ()
        """For the terminal."""
        self.warnings: Sequence[Note] = ()
        """For every report."""
        self.objections: Sequence[str] = ()
        """Why the comparison must not be trusted."""
        self.unmeasured_changes: tuple[Frame, ...] = ()
        self.edited_names: tuple[Frame, ...] = ()

    def left_out(self, tests: Sequence[PlannedTest]) -> dict[str, Result]:
        """The result of each test that cannot differ from it, or is not needed to tell. Call it first."""
        return {}

    def figures(self, tests: Sequence[PlannedTest]) -> Figures:
        return by_test(self.session.measurements)

    def todays_pool(self, tests: Sequence[PlannedTest]) -> AbstractContextManager["Pool"]:
        return nullcontext(self._workers.pool(tests, self._workers.start))

    def confirmed(self, tests: Sequence[PlannedTest], base: Figures, new: Figures) -> Figures:
        """Its figures, without any that only a cache vouches for and that differ from today's."""
        return base

    def timed(self, tests: Sequence[PlannedTest], base: Figures, new: Figures) -> tuple[Figures, Figures]:
        """The figures of both sides with those of the native check, if its code is at hand."""
        return base, new

    def complete(self, base: Figures, results: Mapping[str, Result], packages: Mapping[str, str]) -> None:
        """Take its settled figures, and what today's side gave and imported."""

    def close(self) -> None:
        """Nothing more is measured."""


def root_near(root: Path, baseline: Session) -> Path:
    """Without any project file, ids start at the working folder, which may not have been `root`."""
    files = {each.test.partition("::")[0] for each in baseline.measurements}
    below = (each for depth in (1, 2, 3) for each in sorted(root.glob("*/" * depth)))
    folders = chain([root], root.parents, below)
    return next((folder for folder in folders if any((folder / name).exists() for name in files)), root)
