"""The session that a run is gated against."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from pytest_pmu.gate.acceptance import with_acceptances
from pytest_pmu.gate.compare import by_test
from pytest_pmu.model import Acceptance, Note, Session
from pytest_pmu.sessions.keeping import as_baseline
from pytest_pmu.sessions.redacting import redacted_value


class Baseline:
    def __init__(self, path: Path, session: Session) -> None:
        self.path = path
        self.session = as_baseline(session)
        self.tests = by_test(self.session.measurements)
        self.label = ""
        """What the summary calls it, where its path would say nothing."""
        self.notes: Sequence[str] = ()
        self.warnings: Sequence[Note] = ()
        """For every report."""
        self.measured_again = False
        """The tests were judged by cached results, which fresh ones have since replaced."""
        self.acceptances: tuple[Acceptance, ...] = ()

    def accept(self, acceptances: tuple[Acceptance, ...]) -> None:
        """Let the tests rise as these say."""
        self.acceptances = redacted_value(acceptances)  # a line with pytest's id then matches ours
        self.tests = by_test(with_acceptances(self.session, self.acceptances).measurements)

    @property
    def has_cold_figures(self) -> bool:
        return any(each.cold and each.preceded_by for each in self.session.measurements)

    def lacks(self, test: str) -> bool:
        """Whether the test took no part in the baseline's run."""
        status = self.session.statuses.get(test)
        return test not in self.tests and (status is None or status.kind not in ("failed", "skipped"))

    def complete(self, run: Session, *, interrupted: bool) -> None:
        """Once the tests have run: add what the baseline can say only when it knows them."""

    def objections(self, run: Session) -> Sequence[str]:
        """Once the tests have run: why the comparison must not be trusted."""
        return ()

    def root_near(self, root: Path) -> Path:
        """Without any project file, ids start at the working folder, which may not have been `root`."""
        files = {test.partition("::")[0] for test in self.tests}
        below = (each for depth in (1, 2, 3) for each in sorted(root.glob("*/" * depth)))
        return next(
            (f for f in chain([root], root.parents, below) if any((f / name).exists() for name in files)),
            root,
        )
