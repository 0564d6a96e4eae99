"""One figure over the stored sessions, with its steps and its slow drift.

Both are the gate's own verdicts: a step is one between neighbours, and drift is one between the ends of a
stretch in which no neighbours differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from pytest_pmu.gate.compare import compare_test
from pytest_pmu.gate.tolerance import tolerance_for
from pytest_pmu.model import Measurement, Number, Reading, Row, Status, Verdict
from pytest_pmu.report.remarks import marks

_Kind = Literal["step", "drift", "break"]
_Layers = Sequence[tuple[str, ...]]
# At either end of a drift, movement under this share of its largest step is no part of it.
_FLAT = 0.2


class Shift(NamedTuple):
    kind: _Kind
    """At a break, the conditions changed, and the figures on either side are not comparable."""
    start: int
    end: int
    """Positions in `History.sessions`."""
    row: Row


class Rename(NamedTuple):
    position: int
    """Of the first session that has the next id."""
    test: str
    region: str | None
    """These two are what it was called before."""


class Absence(NamedTuple):
    """A session that should have had a figure, and has none."""

    position: int
    status: Status | None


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
    renames: list[Rename] = field(default_factory=list)
    absence: Absence | None = None
    """The latest, if the figure has not been counted since."""

    @property
    def last_measured(self) -> int:
        return max(position for position, value in self.values.items() if value is not None)

    def key_at(self, position: int | None) -> tuple[str, str | None, str]:
        """The test, region and name that it has in a session, by default the latest."""
        later = (each for each in self.renames if position is not None and each.position > position)
        called = next(later, self)
        return called.test, called.region, self.name

    @property
    def comparable_values(self) -> list[Number]:
        """Those since the last break."""
        start = max((shift.end for shift in self.shifts if shift.kind == "break"), default=0)
        return [value for position, value in self.values.items() if position >= start and value is not None]


class _Point(NamedTuple):
    position: int
    value: Number
    measurement: Measurement
    """Whole, since the verdict on a figure such as `first(instructions)` depends on the others."""
    has_profiles: bool = True


class SharedGate:
    """Compares two measurements once for all their figures, which ask one after another."""

    def __init__(self) -> None:
        self._subject: object = None
        self._rows: dict[object, dict[str, Row]] = {}

    def row(self, name: str, earlier: _Point, later: _Point, layers: _Layers) -> Row:
        if (subject := (later.measurement.key, layers)) != self._subject:
            self._subject, self._rows = subject, {}
        key = (earlier.position, earlier.measurement.backend, later.position, later.has_profiles)
        if key not in self._rows:
            # The gate drops the rows of an unmarked test that are not comparable, and a break needs them.
            now = replace(later.measurement, evidence=False)
            rows = compare_test([earlier.measurement], [now], layers)
            self._rows[key] = {row.name: row for row in rows}
        return self._rows[key][name]


class Tracker:
    """Builds a `Trend`, from one session at a time."""

    def __init__(self, series: Trend, gate: SharedGate) -> None:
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
        series.absence = Absence(position, None) if reading.value is None else None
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

    def lacks(self, absence: Absence, *, test_was_measured: bool) -> None:
        """A run's options decide which extra figures it has, so the lack of one says nothing."""
        series = self._series
        if absence.position not in series.values and not (test_was_measured and series.extra):
            series.absence = absence

    def rename(self, position: int, test: str, region: str | None) -> None:
        series = self._series
        if (test, region) != (series.test, series.region):
            series.renames.append(Rename(position, series.test, series.region))
            series.test, series.region = test, region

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
        if kind == "drift":
            shift = _without_flat_ends(shift, self._series)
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


def _without_flat_ends(drift: Shift, series: Trend) -> Shift:
    """So that it names no commit from before the figure began to move, or after it had stopped."""
    counted = ((at, series.values.get(at)) for at in range(drift.start, drift.end + 1))
    values = {at: value for at, value in counted if value is not None}
    first, last = values[drift.start], values[drift.end]
    direction = 1 if last > first else -1
    largest = max(abs(later - earlier) for earlier, later in pairwise(values.values()))
    for slack in (_FLAT * largest, 0):
        start = max(at for at in values if at < drift.end and direction * (values[at] - first) <= slack)
        end = min(at for at in values if at > start and direction * (last - values[at]) <= slack)
        row = replace(drift.row, base=values[start], new=values[end])
        if abs(row.change or 0) > (row.detectable or 0):  # what is left must still be a drift
            break
    return Shift("drift", start, end, row)


def _without_profiles(point: _Point) -> _Point:
    """They are large, and a verdict is quicker without its culprits."""
    return point._replace(measurement=replace(point.measurement, profiles=()), has_profiles=False)
