"""Reading a folder of sessions, and following each test through them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from pytest_pmu.errors import SessionError
from pytest_pmu.events.extras import IN_TURNS
from pytest_pmu.gate.compare import by_test, renamed_regions
from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.report.renames import renamed_tests, renumbered_cases
from pytest_pmu.report.shifts import Absence, SharedGate, Tracker, Trend
from pytest_pmu.sessions.ancestry import oldest_first, with_tags
from pytest_pmu.sessions.keeping import kept_tests
from pytest_pmu.sessions.reader import read_header, read_session

_SESSIONS_CHARTED = 30
_LATER_SESSIONS_CHARTED = 10


@dataclass(frozen=True, slots=True)
class History:
    sessions: list[tuple[str, Session]]
    """File names and headers, oldest first."""
    series: list[Trend]
    problems: list[str]
    """Why files were passed over."""
    current: int | None = None
    baseline: int | None = None
    """The positions of a report's own sessions."""
    left_out: list[str] = field(default_factory=list)
    """The files of uncommitted edits that gave way, for some test, to a session of their commit."""


def read_history(
    folder: Path, tolerances: Sequence[str] = (), last: int | None = None, *, uncommitted: bool = False
) -> History:
    """Sessions are read one at a time, and only a few measurements of each test are held."""
    paths, problems = oldest_first(folder)
    paths = paths[-last:] if last else paths
    left_out: list[str] = []
    sessions = _read(paths, problems)
    if not uncommitted:
        sessions = _without_edits(sessions, _committed_tests(paths), left_out)
    return replace(_history(with_tags(folder, sessions), tolerances, problems), left_out=left_out)


def history_around(folder: Path, current: Session, baseline: Session | None) -> History:
    """The sessions that a report of `current` charts. If that one is not stored, it comes last."""
    paths, problems = oldest_first(folder)
    own, base = _file_of(current, paths), _file_of(baseline, paths) if baseline else None
    end = paths.index(own) + 1 + _LATER_SESSIONS_CHARTED if own else len(paths)
    paths = paths[:end][-_SESSIONS_CHARTED:]
    spared = [path.name for path in (own, base) if path]
    sessions = _without_edits(_read(paths, problems), _committed_tests(paths), [], spared)
    history = _history(with_tags(folder, chain(sessions, [] if own else [("", current)])), (), problems)
    positions = {name: position for position, (name, _) in enumerate(history.sessions)}
    return replace(
        history,
        current=positions.get(own.name if own else ""),
        baseline=positions.get(base.name) if base else None,
    )


def _file_of(session: Session, paths: Sequence[Path]) -> Path | None:
    """Two sessions can be made in one second, so their counts are compared too."""

    def origin(of: Session) -> object:
        return of.created, of.revision.get("commit")

    def counts(of: Session) -> object:
        kept = kept_tests(of)
        return {each.key: each.values for each in of.measurements if each.test not in kept}

    for path in reversed(paths):
        with suppress(SessionError):
            if origin(read_header(path)) == origin(session) and counts(read_session(path)) == counts(session):
                return path
    return None


def _read(paths: Iterable[Path], problems: list[str]) -> Iterator[tuple[str, Session]]:
    for path in paths:
        try:
            yield path.name, read_session(path)
        except SessionError as error:
            problems.append(str(error))


def _committed_tests(paths: Iterable[Path]) -> dict[str, set[str]]:
    """For each commit that also has sessions of edits: the tests that were counted without any."""
    clean: dict[Path, str] = {}
    edited = set()
    for path in paths:
        with suppress(SessionError):
            revision = read_header(path).revision
            if revision.get("dirty"):
                edited.add(str(revision.get("commit")))
            elif revision.get("commit"):
                clean[path] = str(revision["commit"])
    tests: defaultdict[str, set[str]] = defaultdict(set)
    for path, commit in clean.items():
        if commit in edited:
            with suppress(SessionError):
                tests[commit].update(each.test for each in read_session(path).measurements if each.values)
    return tests


def _without_edits(
    named: Iterable[tuple[str, Session]],
    committed: dict[str, set[str]],
    left_out: list[str],
    spared: Collection[str] = (),
) -> Iterator[tuple[str, Session]]:
    """An edit may have been thrown away, so it stands for its commit only where nothing else does."""
    for name, session in named:
        is_edit = session.revision.get("dirty") and name not in spared
        known = committed.get(str(session.revision.get("commit")), ()) if is_edit else ()
        kept = tuple(each for each in session.measurements if each.test not in known)
        if len(kept) < len(session.measurements):
            left_out.append(name)
            if not kept:
                continue
        statuses = {**session.statuses, **dict.fromkeys(known, Status("deselected"))}
        yield name, replace(session, measurements=kept, statuses=statuses)


def _history(named: Iterable[tuple[str, Session]], tolerances: Sequence[str], problems: list[str]) -> History:
    sessions: list[tuple[str, Session]] = []
    following = _Following(tolerances)
    for name, session in named:
        following.add(len(sessions), session)
        sessions.append((name, replace(session, measurements=(), kept=())))
    return History(sessions, following.finish(), problems)


class _Following:
    """The trackers of all figures, each under the id that its test had when it was last measured."""

    def __init__(self, tolerances: Sequence[str]) -> None:
        self._tolerances, self._gate = tuple(tolerances), SharedGate()
        self._trackers: dict[str, dict[tuple[str | None, str], Tracker]] = {}
        self._latest: dict[str, list[Measurement]] = {}
        self._commits: dict[str, object] = {}
        """Where each test was last measured, unless that was with uncommitted edits."""

    def add(self, position: int, session: Session) -> None:
        tests = by_test(session.measurements)
        commit = None if session.revision.get("dirty") else session.revision.get("commit")
        containers = [name for name in session.statuses if name.endswith(("::", "/"))]

        def status_of(test: str) -> Status | None:
            names = (test, *filter(test.startswith, containers))
            return next(filter(None, map(session.statuses.get, names)), None)

        self._rename(position, renumbered_cases(self._latest, tests))
        gone = {
            test: measurements
            for test, measurements in self._latest.items()
            # Two sessions of one commit differ only in which tests they ran.
            if not (test in tests or status_of(test) or (commit and commit == self._commits[test]))
        }
        added = {test: measurements for test, measurements in tests.items() if test not in self._latest}
        self._rename(position, renamed_tests(gone, added))
        for test, measurements in tests.items():
            self._add_test(position, test, measurements, session.tolerances)
            self._latest[test], self._commits[test] = measurements, commit
        for test, trackers in self._trackers.items():
            status = status_of(test)
            if test in tests or _should_have_measured(session, status, self._latest[test][0]):
                for tracker in trackers.values():
                    tracker.lacks(Absence(position, status), test_was_measured=test in tests)

    def finish(self) -> list[Trend]:
        trackers = (each for of_test in self._trackers.values() for each in of_test.values())
        series = (each.finish() for each in trackers if each.is_worth_showing)
        return sorted(series, key=lambda each: (each.test, each.region or "", each.name))

    def _rename(self, position: int, ids: Mapping[str, str]) -> None:
        """All at once, since one test may take the id that another gives up."""
        moved = [
            (new, self._trackers.pop(old), self._latest.pop(old), self._commits.pop(old))
            for old, new in ids.items()
        ]
        for test, trackers, measurements, commit in moved:
            self._trackers[test], self._commits[test] = trackers, commit
            self._latest[test] = [replace(each, test=test) for each in measurements]
            for (region, _), tracker in trackers.items():
                tracker.rename(position, test, region)

    def _add_test(
        self, position: int, test: str, measurements: Sequence[Measurement], tolerances: tuple[str, ...]
    ) -> None:
        trackers = self._trackers.setdefault(test, {})
        for old, new in renamed_regions(self._latest.get(test, ()), measurements).items():
            for region, name in list(trackers):
                if region == old and (new, name) not in trackers:
                    trackers[new, name] = trackers.pop((old, name))
                    trackers[new, name].rename(position, test, new)
        for measurement in measurements:
            for reading in measurement.readings:
                if reading.encoding.startswith(IN_TURNS):  # it says nothing beside another run's
                    continue
                if (key := (measurement.region, reading.name)) not in trackers:
                    trackers[key] = Tracker(Trend(test, *key), self._gate)
                trackers[key].add(position, measurement, reading, (self._tolerances, tolerances))


def _should_have_measured(session: Session, status: Status | None, earlier: Measurement) -> bool:
    """A run that gates a change picks its tests, and need not mention the others."""
    if status:
        return status.kind not in ("deselected", "unreached")
    return not (session.against or earlier.evidence)
