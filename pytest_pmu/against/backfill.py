"""Recording today's tests on earlier revisions, as sessions for `history`."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pytest_pmu.against.digests import digest_of
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.revision import Revision
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.side import Context, OpenPool
from pytest_pmu.against.todays_tests import TodaysTests
from pytest_pmu.errors import PmuError, SessionError
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.model import Session
from pytest_pmu.sessions.packages import with_packages
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.storage import make_folder
from pytest_pmu.sessions.writer import write_session


class Backfill:
    """Its files have no number for a name, so none of them ever becomes the default baseline."""

    def __init__(
        self, invocation: Invocation, storage: Path, open_pool: OpenPool, show: Callable[[str], None]
    ) -> None:
        self._invocation, self._storage, self._open_pool, self._show = invocation, storage, open_pool, show
        repository = Repository(invocation.root)
        tests = TodaysTests(invocation).digest(repository.top, repository.files())
        self._tests = digest_of(tests, invocation.start.arguments, invocation.command)
        make_folder(storage)

    def path_of(self, commit: str) -> Path:
        return self._storage / f"backfill-{commit[:12]}-{self._tests[:8]}.pmu"

    def has(self, commit: str) -> bool:
        """Whether it was recorded with these tests and arguments."""
        return bool(_tests_in(self.path_of(commit)))

    def record(self, tests: Sequence[PlannedTest], header: Session, commit: str, tag: str | None) -> Revision:
        """Raises PmuError or OSError if the revision cannot run."""
        with closing(Scratch(self._invocation.root)) as scratch:
            context = Context(self._invocation, scratch, self._open_pool, self._show)
            revision = Revision(context, commit, tag or commit)
            measurements = [each for test in revision.measure(tests, {}).values() for each in test]
        if not any(each.values for each in measurements):
            uncounted = (r.reason for each in measurements for r in each.readings if r.reason)
            errors = (status.cause for status in revision.errors.values())
            causes = (*errors, *uncounted, "no measured test was selected")
            raise PmuError(f"nothing could be measured: {causes[0]}")
        # A test that is newer than the revision is no fault of it.
        unmeasured = revision.errors.keys() - {each.test for each in measurements}
        session = replace(
            header,
            measurements=tuple(measurements),
            statuses={test: revision.errors[test]._replace(kind="skipped") for test in unmeasured},
            revision={**header.revision, "tag": tag} if tag else header.revision,
        )
        self._save(commit, with_packages(session, revision.facts.packages))
        return revision

    def _save(self, commit: str, session: Session) -> None:
        """It replaces the commit's earlier back-fills, unless they hold a test that it lacks."""
        path, tests = self.path_of(commit), {each.test for each in session.measurements}
        write_session(path, session)
        for earlier in self._storage.glob(f"backfill-{commit[:12]}-*.pmu"):
            if earlier != path and _tests_in(earlier) <= tests:
                earlier.unlink(missing_ok=True)


def _tests_in(path: Path) -> set[str]:
    with suppress(SessionError):
        return {each.test for each in read_session(path).measurements}
    return set()
