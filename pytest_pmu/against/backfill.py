"""Recording today's tests on earlier revisions, as sessions for `history`."""

import os
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pytest_pmu.against.digests import digest_of, file_digest, files_in
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.revision import MeasuredRevision, Show, measure
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.todays_tests import TodaysTests
from pytest_pmu.errors import PmuError, SessionError
from pytest_pmu.model import Session
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.storage import make_folder
from pytest_pmu.sessions.writer import write_session


class Backfill:
    """Its files have no number for a name, so none of them ever becomes the default baseline."""

    def __init__(self, invocation: Invocation, storage: Path) -> None:
        self._invocation, self._storage = replace(invocation, use_cache=False), storage
        self._tests = _digest_of_tests(invocation)
        make_folder(storage)

    def path_of(self, commit: str) -> Path:
        return self._storage / f"backfill-{commit[:12]}-{self._tests[:8]}.pmu"

    def has(self, commit: str) -> bool:
        """Whether it was recorded with these tests and arguments."""
        return bool(_tests_in(self.path_of(commit)))

    def record(self, commit: str, tag: str | None, show: Show) -> MeasuredRevision:
        """Raises PmuError or OSError if the revision cannot run."""
        with closing(Scratch(self._invocation.root)) as scratch:
            revision = measure(self._invocation, commit, tag or commit, scratch, show, today_follows=False)
            session = revision.recording.session
            if not any(each.values for each in session.measurements):
                uncounted = (r.reason for each in session.measurements for r in each.readings if r.reason)
                causes = (*revision.recording.errors.values(), *uncounted, "no measured test was selected")
                raise PmuError(f"nothing could be measured: {causes[0]}")
            described = {**session.revision, **({"tag": tag} if tag else {})}
            self._save(commit, replace(session, revision=described, errors=()))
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


def _digest_of_tests(invocation: Invocation) -> str:
    repository, tests = Repository(invocation.root), TodaysTests(invocation)
    top, files = repository.top, repository.files()
    paths = tests.find(top, files) | tests.configured(top)
    own = sorted(file for file in files if not paths.isdisjoint((file, *file.parents)))
    contents = [
        (file, [*map(file_digest, files_in(os.fspath(top / file)))]) for file in own if file.suffix != ".pmu"
    ]
    return digest_of(contents, invocation.arguments, invocation.build, invocation.install)
