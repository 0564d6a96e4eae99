"""Each figure over the stored sessions, with its steps and its slow drift.

Both are the gate's own verdicts: a step is one between neighbours, and drift is one between the ends of a
stretch in which no neighbours differ.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_pmu.errors import SessionError
from pytest_pmu.events.extras import IN_TURNS
from pytest_pmu.gate.compare import compare_test
from pytest_pmu.gate.tolerance import tolerance_for
from pytest_pmu.model import Measurement, Number, Reading, Row, Session, Verdict
from pytest_pmu.report.remarks import marks
from pytest_pmu.sessions.ancestry import oldest_first, with_tags
from pytest_pmu.sessions.keeping import kept_tests
from pytest_pmu.sessions.reader import read_header, read_session

_Kind = Literal["step", "drift", "break"]
_Layers = Sequence[tuple[str, ...]]
_SESSIONS_CHARTED = 30
_LATER_SESSIONS_CHARTED = 10


class Shift(NamedTuple):
    kind: _Kind
    """At a break, the conditions changed, and the figures on either side are not comparable."""
    start: int
    end: int
    """Positions in `History.sessions`."""
    row: Row


@dataclass(slots=True)
class Trend:
    test: str
    region: str | None
    name: str
    unit: str = ""
    backend: str = ""
    gated: bool = False
    extra: bool = False
    marks: Sequence[str] = ()
    """These five are as of the latest session that counted it."""
    values: dict[int, Number | None] = field(default_factory=dict)
    """By position in `History.sessions`. None where the test ran but this was not counted."""
    shifts: list[Shift] = field(default_factory=list)
    lasting: list[Shift] = field(default_factory=list)
    """The worsenings since the last break that no later gain has undone."""
    improved: bool = False
    """The latest value is better than the first since the last break."""

    @property
    def comparable_values(self) -> list[Number]:
        """Those since the last break."""
        start = max((shift.end for shift in self.shifts if shift.kind == "break"), default=0)
        return [value for position, value in self.values.items() if position >= start and value is not None]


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


class _Point(NamedTuple):
    position: int
    value: Number
    measurement: Measurement
    """Whole, since the verdict on a figure such as `first(instructions)` depends on the others."""
    has_profiles: bool = True


class _Gate:
    """Compares two measurements once for all their figures, which ask one after another."""

    def __init__(self) -> None:
        self._subject: object = None
        self._rows: dict[object, dict[str, Row]] = {}

    def row(self, name: str, earlier: _Point, later: _Point, layers: _Layers) -> Row:
        if (subject := (later.measurement.key, layers)) != self._subject:
            self._subject, self._rows = subject, {}
        key = (earlier.position, earlier.measurement.backend, later.position, later.has_profiles)
        if key not in self._rows:
            rows = compare_test([earlier.measurement], [later.measurement], layers)
            self._rows[key] = {row.name: row for row in rows}
        return self._rows[key][name]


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
        yield name, replace(session, measurements=kept)


def _history(named: Iterable[tuple[str, Session]], tolerances: Sequence[str], problems: list[str]) -> History:
    sessions: list[tuple[str, Session]] = []
    trackers: dict[tuple[str, str, str], _Tracker] = {}
    gate = _Gate()
    for name, session in named:
        layers = (tuple(tolerances), session.tolerances)
        for measurement in session.measurements:
            for reading in measurement.readings:
                if reading.encoding.startswith(IN_TURNS):  # it says nothing beside another run's
                    continue
                key = (measurement.test, measurement.region or "", reading.name)
                if key not in trackers:
                    trackers[key] = _Tracker(Trend(measurement.test, measurement.region, reading.name), gate)
                trackers[key].add(len(sessions), measurement, reading, layers)
        sessions.append((name, replace(session, measurements=(), kept=())))
    series = [tracker.finish() for _, tracker in sorted(trackers.items()) if tracker.is_worth_showing]
    return History(sessions, series, problems)


class _Tracker:
    def __init__(self, series: Trend, gate: _Gate) -> None:
        self._series, self._gate = series, gate
        self._layers: _Layers = ()
        self._stretch: tuple[_Point, _Point, _Point] | None = None
        """The first, best and latest points since the last step or break."""
        self._start: _Point | None = None
        """The first point since the last break."""
        self._lasting: list[tuple[_Point, Shift]] = []
        """Each worsening with the point that it started from."""
        self.is_worth_showing = False

    def add(self, position: int, measurement: Measurement, reading: Reading, layers: _Layers) -> None:
        series = self._series
        if series.values.get(position) is not None:  # another back end has counted it
            return
        series.values[position] = reading.value
        if reading.value is None:
            return
        tolerance = tolerance_for(reading, (measurement.tolerances, *layers))
        series.unit, series.backend, series.gated = reading.unit, measurement.backend, tolerance is not None
        series.extra, series.marks = reading.extra, marks(measurement, reading)
        self.is_worth_showing |= series.gated or not reading.incidental
        self._layers = layers
        point = _Point(position, reading.value, measurement)
        first = best = point
        if self._stretch and not self._ends_stretch(self._stretch[2], point):
            first, best, _ = self._stretch
            direction = -1 if tolerance and tolerance.guards_fall else 1
            if direction * (point.value - best.value) <= 0:
                best = point
        self._stretch = (first, best, point)
        self._start = self._start or _without_profiles(point)

    def finish(self) -> Trend:
        self._note_drift()
        if self._start and self._stretch:
            latest = self._stretch[2]
            self._forget_undone(latest)
            self._series.lasting = [shift for _, shift in self._lasting]
            if latest.value != self._start.value:
                verdict = self._verdict(self._start, latest)
                self._series.improved = verdict == "improved"
                self._series.gated &= verdict is not None
        return self._series

    def _ends_stretch(self, previous: _Point, point: _Point) -> bool:
        row = self._compare(previous, point)
        if not row.reason and row.verdict not in ("regressed", "improved"):
            return False
        self._note_drift()
        self._note("break" if row.reason else "step", previous, point, row)
        return True

    def _note_drift(self) -> None:
        """A worsening is measured from the best point, so that an earlier gain cannot hide it."""
        if self._stretch is None:
            return
        first, best, latest = self._stretch
        for start, verdict in ((best, "regressed"), (first, "improved")):
            if start is not latest and (row := self._compare(start, latest)).verdict == verdict:
                self._note("drift", start, latest, row)
                return

    def _note(self, kind: _Kind, start: _Point, end: _Point, row: Row) -> None:
        shift = Shift(kind, start.position, end.position, row)
        self._series.shifts.append(shift)
        if kind == "break":
            self._start, self._lasting = None, []
        elif row.verdict == "regressed":
            self._lasting.append((_without_profiles(start), shift))
        else:
            self._forget_undone(end)

    def _forget_undone(self, point: _Point) -> None:
        self._lasting = [
            (start, shift)
            for start, shift in self._lasting
            if shift.end == point.position or self._verdict(start, point) not in ("unchanged", "improved")
        ]

    def _verdict(self, earlier: _Point, later: _Point) -> Verdict | None:
        return self._compare(earlier, _without_profiles(later)).verdict

    def _compare(self, earlier: _Point, later: _Point) -> Row:
        return self._gate.row(self._series.name, earlier, later, self._layers)


def _without_profiles(point: _Point) -> _Point:
    """They are large, and a verdict is quicker without its culprits."""
    return point._replace(measurement=replace(point.measurement, profiles=()), has_profiles=False)
