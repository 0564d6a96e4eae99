"""What the HTML report's script draws. Every text is worded here, so that all reports agree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_pmu.model import Frame, Measurement, Outcome, Row, Session, label
from pytest_pmu.report import history as history_view
from pytest_pmu.report.documents import Document, finite
from pytest_pmu.report.failure import basis_of, delta_of, place_of, sentence
from pytest_pmu.report.figures import counted, format_change, format_row_change, format_share, format_value
from pytest_pmu.report.flames import flame_nodes
from pytest_pmu.report.remarks import Remark, comparison_remarks, marks, session_remarks
from pytest_pmu.report.summary import (
    Sides,
    commit_of,
    date_of,
    headline,
    machine_of,
    noise_share,
    origin,
    worst_first,
)
from pytest_pmu.report.trends import History, Trend

# Nodes in a flame graph: many for a test that changed, and a share of a fixed total for the others.
_MOST_NODES = 1500
_FEWEST_NODES = 20
_NODES_IN_ALL = 100_000
_DETAILED_TESTS = 50


def comparison_data(outcome: Outcome, history: History | None) -> Document:
    comparison = outcome.comparison
    rows = worst_first(comparison.rows)
    page = _Page(comparison_remarks(comparison), history, len(comparison.new.measurements))
    sides = Sides(comparison)
    for row in rows:
        page.add(
            row,
            status=row.verdict or "not gated",
            base=[row.base, format_value(row.base, row.unit)],
            new=[
                row.new,
                "not counted" if row.new is None and row.reason else format_value(row.new, row.unit),
            ],
            change=[finite(row.change), format_row_change(row)],
            detects=[finite(row.detectable), format_share(row.detectable)],
            allowed=finite(row.allowed),
            noise=finite(row.noise),
            marks=sides.marks(row),
            story=[sentence(row)],
            culprits=_culprits(row),
            flames=page.flames(None if row.reason else sides.base(row), sides.new(row)),
        )
    title, counts = headline(outcome)
    return page.finish(
        mode="comparison",
        outcome=outcome.verdict,
        title=title,
        subtitle=counts,
        sources=[_source("Baseline", comparison.base), _source("Now", comparison.new)],
        uncompared=[list(each) for each in outcome.accounts.uncompared],
        objections=[note.text for note in outcome.objections],
    )


def session_data(session: Session, history: History | None) -> Document:
    page = _Page(session_remarks(session), history, len(session.measurements))
    for measurement in session.measurements:
        for reading in measurement.readings:
            missing = reading.value is None
            rounds = ", ".join(format_value(value, reading.unit) for value in reading.rounds[:20])
            page.add(
                Trend(measurement.test, measurement.region, reading.name, backend=measurement.backend),
                status="not counted" if missing else "counted",
                new=[reading.value, "not counted" if missing else format_value(reading.value, reading.unit)],
                detects=[noise_share(reading), format_share(noise_share(reading))],
                marks=marks(measurement, reading),
                story=[f"{counted(len(reading.rounds), 'round')}: {rounds}"] if rounds else [],
                flames=page.flames(None, measurement),
            )
    title = counted(len(session.measurements), "measurement")
    return page.finish(mode="session", title=title, sources=[_source("Session", session)])


def history_data(history: History) -> Document:
    page = _Page(
        [Remark("unreadable", f"passed over: {problem}", ()) for problem in history.problems], history, 0
    )
    for series in history_view.in_order(history):
        values, change = series.comparable_values, history_view.change_of(series)
        page.add(
            series,
            status=history_view.status_of(series),
            base=[values[0], format_value(values[0], series.unit)],
            new=[values[-1], format_value(values[-1], series.unit)],
            change=[change, format_change(change)],
            marks=history_view.notes_on(series),
        )
    title, counts = history_view.history_headline(history)
    sources = [_source("First", history.sessions[0][1]), _source("Latest", history.sessions[-1][1])]
    return page.finish(mode="history", title=title, subtitle=counts, sources=sources)


class _Page:
    """Rows, and the tables of what they share: notes, flame graphs and frames."""

    def __init__(self, remarks: Sequence[Remark], history: History | None, measurements: int) -> None:
        self._remarks = remarks
        self._remarks_on = defaultdict(list)
        for number, remark in enumerate(remarks):
            for where in remark.labels:
                self._remarks_on[where].append(number)
        self._history = history or History([], [], [])
        self._series = {(each.test, each.region, each.name): each for each in self._history.series}
        self._nodes_each = min(_MOST_NODES, max(_FEWEST_NODES, _NODES_IN_ALL // (measurements or 1)))
        self._rows: list[Document] = []
        self._frames: dict[Frame, int] = {}
        self._flames: list[list[Document]] = []
        self._flame_numbers: dict[tuple[str, str, str], int] = {}

    def add(self, item: Row | Trend, **cells: object) -> None:
        series = self._series.get((item.test, item.region, item.name))
        row = {"label": label(item), "name": item.name, "backend": item.backend, **cells}
        row |= {"notes": self._remarks_on.get(label(item)), "trend": series and self._trend(series)}
        self._rows.append({key: value for key, value in row.items() if value not in (None, [])})

    def flames(self, base: Measurement | None, new: Measurement | None) -> int | None:
        """Rows come worst first, so the first tests to ask are those that get the most detail."""
        if new is None or not new.profiles:
            return None
        if new.key not in self._flame_numbers:
            limit = _MOST_NODES if len(self._flames) < _DETAILED_TESTS else self._nodes_each
            self._flame_numbers[new.key] = len(self._flames)
            self._flames.append(list(self._graphs(base, new, limit)))
        return self._flame_numbers[new.key]

    def finish(self, **heading: object) -> Document:
        return {
            **heading,
            "rows": self._rows,
            "notes": [[remark.text, remark.concerning(2)] for remark in self._remarks],
            "frames": [[frame.function, place_of(frame), int(frame.own)] for frame in self._frames],
            "flames": self._flames,
            "sessions": [
                [name, commit_of(session), date_of(session)] for name, session in self._history.sessions
            ],
        }

    def _graphs(self, base: Measurement | None, new: Measurement, limit: int) -> Iterable[Document]:
        earlier = {profile.event: profile for profile in base.profiles} if base else {}
        for profile in new.profiles:
            old = earlier.get(profile.event)
            sides = [profile, old] if old else [profile]
            yield {
                "event": profile.event,
                "differential": old is not None,
                "sampled": any(side.samples is not None for side in sides),
                "abridged": any(side.abridged for side in sides),
                "nodes": [
                    [depth, self._frames.setdefault(node.frame, len(self._frames)), *node.costs]
                    for depth, node in flame_nodes(old, profile, limit)
                ],
            }

    def _trend(self, series: Trend) -> Document:
        return {
            "unit": series.unit,
            "values": [series.values.get(position) for position in range(len(self._history.sessions))],
            "shifts": [
                {
                    "kind": shift.kind,
                    "from": shift.start,
                    "to": shift.end,
                    "worse": shift.row.verdict == "regressed",
                    "change": format_row_change(shift.row),
                    "text": history_view.describe(shift, self._history),
                }
                for shift in series.shifts
            ],
        }


def _source(role: str, session: Session) -> list[str]:
    return [role, origin(session), machine_of(session)]


def _culprits(row: Row) -> list[Document]:
    return [
        {
            "function": culprit.frame.function,
            "place": place_of(culprit.frame, culprit.lines),
            "delta": [culprit.delta, delta_of(culprit)],
            "event": culprit.event,
            "basis": basis_of(culprit, row),
        }
        for culprit in row.culprits
    ]
