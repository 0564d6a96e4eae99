"""Each figure over the stored sessions, with its steps and its slow drift.

Both are the gate's own verdicts: a step is one between neighbours, and drift is one between the ends of a
stretch in which no neighbours differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_pmu.errors import SessionError
from pytest_pmu.gate.compare import compare_test
from pytest_pmu.gate.tolerance import tolerance_for
from pytest_pmu.model import Measurement, Number, Reading, Row, Session
from pytest_pmu.report.remarks import marks
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.storage import oldest_first

_Layers = Sequence[tuple[str, ...]]


class Shift(NamedTuple):
    kind: Literal["step", "drift", "break"]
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
    marks: Sequence[str] = ()
    """These four are as of the latest session that counted it."""
    values: dict[int, Number | None] = field(default_factory=dict)
    """By position in `History.sessions`. None where the test ran but this was not counted."""
    shifts: list[Shift] = field(default_factory=list)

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


class _Point(NamedTuple):
    position: int
    value: Number
    measurement: Measurement
    """With the one reading of the series."""


def read_history(folder: Path, tolerances: Sequence[str] = (), last: int | None = None) -> History:
    """Sessions are read one at a time, and only a few measurements of each test are held."""
    paths, problems = oldest_first(folder)
    sessions: list[tuple[str, Session]] = []
    trackers: dict[tuple[str, str, str], _Tracker] = {}
    for path in paths[-last:] if last else paths:
        try:
            session = read_session(path)
        except SessionError as error:
            problems.append(str(error))
            continue
        layers = (tuple(tolerances), session.tolerances)
        for measurement in session.measurements:
            for reading in measurement.readings:
                key = (measurement.test, measurement.region or "", reading.name)
                if key not in trackers:
                    trackers[key] = _Tracker(Trend(measurement.test, measurement.region, reading.name))
                trackers[key].add(len(sessions), measurement, reading, layers)
        sessions.append((path.name, replace(session, measurements=())))
    series = [tracker.finish() for _, tracker in sorted(trackers.items()) if tracker.is_worth_showing]
    return History(sessions, series, problems)


class _Tracker:
    def __init__(self, series: Trend) -> None:
        self._series = series
        self._layers: _Layers = ()
        self._stretch: tuple[_Point, _Point, _Point] | None = None
        """The first, best and latest points since the last step or break."""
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
        series.marks = marks(measurement, reading)
        self.is_worth_showing |= series.gated or not reading.incidental
        self._layers = layers
        point = _Point(position, reading.value, replace(measurement, readings=(reading,)))
        first = best = point
        if self._stretch and not self._ends_stretch(self._stretch[2], point):
            first, best, _ = self._stretch
            direction = -1 if tolerance and tolerance.guards_fall else 1
            if direction * (point.value - best.value) <= 0:
                best = point
        self._stretch = (first, best, point)

    def finish(self) -> Trend:
        self._note_drift()
        return self._series

    def _ends_stretch(self, previous: _Point, point: _Point) -> bool:
        row = self._compare(previous, point)
        if not row.reason and row.verdict not in ("regressed", "improved"):
            return False
        self._note_drift()
        self._series.shifts.append(
            Shift("break" if row.reason else "step", previous.position, point.position, row)
        )
        return True

    def _note_drift(self) -> None:
        """A worsening is measured from the best point, so that an earlier gain cannot hide it."""
        if self._stretch is None:
            return
        first, best, latest = self._stretch
        for start, verdict in ((best, "regressed"), (first, "improved")):
            if start is not latest and (row := self._compare(start, latest)).verdict == verdict:
                self._series.shifts.append(Shift("drift", start.position, latest.position, row))
                return

    def _compare(self, earlier: _Point, later: _Point) -> Row:
        return next(compare_test([earlier.measurement], [later.measurement], self._layers))
