"""What the HTML report's script draws. Every text is worded here, so that all reports agree."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pytest_pmu.gate.compare import by_test
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.model import Finding, Measurement, Number, Outcome, Reading, Row, Session, label
from pytest_pmu.report import glossary
from pytest_pmu.report import history as history_view
from pytest_pmu.report.accepting import how_to_accept
from pytest_pmu.report.compared_tests import (
    ComparedTest,
    compared_tests,
    costliest_first,
    figure_name,
    verdict_of,
)
from pytest_pmu.report.documents import Document
from pytest_pmu.report.failure import sentence
from pytest_pmu.report.figures import (
    LARGER_UNITS,
    counted,
    finite,
    format_detectable,
    format_noise,
    format_row_change,
    format_share,
    format_value,
    is_huge,
    noise_share,
    share_between,
)
from pytest_pmu.report.findings import (
    HOW_TO_TELL_GROWTH,
    details_of,
    scaling_test,
    shown_findings,
    title_of,
    unmeasured_changes,
)
from pytest_pmu.report.page_profiles import Profiles
from pytest_pmu.report.remarks import Remark, comparison_remarks, marks, session_remarks
from pytest_pmu.report.shifts import Shift, Trend
from pytest_pmu.report.summary import (
    Sides,
    date_of,
    headline,
    machine_of,
    measuring_date_of,
    origin,
    origins,
    unreached_by_cause,
)
from pytest_pmu.report.trends import History
from pytest_pmu.sessions.ids import readable


def comparison_data(outcome: Outcome, history: History | None, root: Path | None = None) -> Document:
    comparison, sides = outcome.comparison, Sides(outcome.comparison)
    tests = compared_tests(outcome)
    page = _Page(comparison_remarks(comparison), history, Profiles(root, len(tests)))
    for test in tests:
        moved = test.also_moved
        page.add(
            test.test,
            test.rows,
            [_compared_figure(test, row, sides, page) for row in test.rows],
            status=test.status,
            fails=test.fails,
            cause=test.uncompared and test.uncompared.cause,
            also=[test.rows.index(row) for row in moved],
            unmarked=any(row.evidence for row in test.rows),
        )
    title, counts = headline(outcome)
    before, now = origins(outcome)
    return page.finish(
        mode="comparison",
        outcome=outcome.verdict,
        title=title,
        subtitle=counts,
        origins=[_origin("Baseline", comparison.base, before), _origin("Now", comparison.new, now)],
        uncompared=[[readable(test), cause, fails] for test, cause, fails in outcome.accounts.uncompared],
        objections=[readable(note.text) for note in outcome.objections],
        warnings=[readable(note.text) for note in outcome.warnings],
        findings=list(map(_finding, shown_findings(outcome))),
        unmeasured=unmeasured_changes(outcome),
        toAccept=how_to_accept(outcome),
        leftOut=list(unreached_by_cause(outcome)),
    )


def _finding(finding: Finding) -> Document:
    growth = scaling_test(finding)
    return {
        "title": title_of(finding),
        "fails": finding.fails,
        "details": details_of(finding),
        "growth": growth and [HOW_TO_TELL_GROWTH, *growth],
    }


def _compared_figure(test: ComparedTest, row: Row, sides: Sides, page: "_Page") -> Document:
    base, new = None if row.reason else sides.base(row), sides.new(row)
    detects = row.detectable if row.verdict else None
    is_quiet = not row.moved and row is not test.rows[0]
    return page.figure(
        row,
        name=test.name_of(row),
        status=verdict_of(row),
        quiet=is_quiet and (row.extra or row.verdict is None),
        base=[row.base, format_value(row.base, row.unit)],
        new=[row.new, "not counted" if row.new is None and row.reason else format_value(row.new, row.unit)],
        change=[_sortable(_share(row)), format_row_change(row)],
        detects=[finite(detects), format_detectable(row)],
        gauge=_gauge(row),
        marks=sides.marks(row),
        story=sentence(row),
        functions=page.profiles.culprits(row, new),
        graphs=page.profiles.graphs(row.name, base, new, row.culprits, is_quiet=is_quiet),
    )


def _share(row: Row) -> float | None:
    if row.base is None or row.new is None or row.verdict == "not-comparable":
        return None
    return share_between(row.base, row.new)


def _sortable(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number and max(-sys.float_info.max, min(number, sys.float_info.max))


def _gauge(row: Row) -> list[object] | None:
    """The change, tolerance and noise in multiples of the tolerance, and then the last two in words."""
    if not (row.verdict and row.tolerance) or row.base is None or row.new is None or row.reason:
        return None
    base, change = abs(row.base), row.new - row.base
    tolerance, noise = parse_tolerance(f"figure={row.tolerance}")[1].allowance(base), (row.noise or 0) * base
    is_share = base and format_row_change(row).endswith("%")

    def in_words(amount: Number) -> str:
        as_share = is_share and not is_huge(amount / base)
        return format_share(amount / base) if as_share else format_value(amount, row.unit)

    unit = tolerance or noise or sys.float_info.min
    multiples = (_sortable(round(each / unit, 2)) for each in (change, tolerance, noise))
    return [*multiples, in_words(tolerance), in_words(noise)]


def session_data(session: Session, history: History | None, root: Path | None = None) -> Document:
    tests = by_test(costliest_first(session.measurements))
    page = _Page(session_remarks(session), history, Profiles(root, len(tests)))
    for test, measurements in tests.items():
        readings = [(each, reading) for each in measurements for reading in each.readings]
        # A figure that the test named stands for it, and of those one that could not be counted.
        readings.sort(key=lambda pair: (pair[1].incidental, pair[1].value is not None))
        items = [Trend(test, each.region, reading.name, backend=each.backend) for each, reading in readings]
        figures = [
            _counted_figure(*pair, item, figure_name(item, items), page, is_first=item is items[0])
            for pair, item in zip(readings, items, strict=True)
        ]
        page.add(test, items, figures, status=figures[0]["status"] if figures else "not counted")
    title = counted(len(tests), "test")
    return page.finish(
        mode="session", title=f"{title} measured", origins=[_origin("Session", session, origin(session))]
    )


def _counted_figure(
    measurement: Measurement, reading: Reading, item: Trend, name: str, page: "_Page", *, is_first: bool
) -> Document:
    missing = reading.value is None
    rounds = ", ".join(format_value(value, reading.unit) for value in reading.rounds[:20])
    return page.figure(
        item,
        name=name,
        status="not counted" if missing else "counted",
        quiet=reading.incidental and not is_first,
        new=[reading.value, "not counted" if missing else format_value(reading.value, reading.unit)],
        detects=[noise_share(reading), format_noise(reading)],
        marks=marks(measurement, reading),
        story=reading.reason or (rounds and f"{name} in {counted(len(reading.rounds), 'round')}: {rounds}"),
        functions=page.profiles.costliest(reading.name, measurement) if is_first else None,
        graphs=page.profiles.graphs(reading.name, None, measurement, (), is_quiet=not is_first),
    )


def history_data(history: History) -> Document:
    remarks = [Remark("unreadable", f"passed over: {problem}", ()) for problem in history.problems]
    if history.left_out:
        remarks.append(Remark("uncommitted", history_view.about_edits(history), ()))
    page = _Page(remarks, history, Profiles(None, 0))
    for test in history_view.by_test(history):
        figures = [_followed_figure(series, test.name_of(series), history, page) for series in test.series]
        moved = [test.series.index(series) for series in test.also_moved]
        earlier = history_view.earlier_ids(test.series[0])
        page.add(
            test.test,
            test.series,
            figures,
            status=test.status,
            also=moved,
            earlierIds=[*map(readable, earlier)],
            remarks=_remarks_on(test.series[0], history),
        )
    title, counts = history_view.history_headline(history)
    first, latest = history.sessions[0][1], history.sessions[-1][1]
    differ = first.machine.get("host") != latest.machine.get("host")
    ends = [
        _origin(role, session, origin(session, with_host=differ))
        for role, session in (("First", first), ("Latest", latest))
    ]
    return page.finish(mode="history", title=title, subtitle=counts, origins=ends)


def _remarks_on(series: Trend, history: History) -> list[str]:
    """A test that costs more than at its best may still cost less than at first, so its row says when."""
    name_at = partial(history_view.short_name, history)
    rises = (history_view.size_and_place(shift, name_at) for shift in series.lasting[-1:])
    return [*rises, *history_view.when_measured(series, history)]


def _followed_figure(series: Trend, name: str, history: History, page: "_Page") -> Document:
    first, latest = history_view.ends_of(series)
    return page.figure(
        series,
        name=name,
        status=history_view.status_of(series),
        quiet=series.extra and not series.shifts,
        base=[first, format_value(first, series.unit)],
        new=[latest, format_value(latest, series.unit)],
        change=[_sortable(history_view.change_of(series)), history_view.change_text(series)],
        marks=history_view.marks_on(series),
        when=history_view.when_measured(series, history),
    )


class _Page:
    """Tests, and the tables of what they share."""

    def __init__(self, remarks: Sequence[Remark], history: History | None, profiles: Profiles) -> None:
        self.profiles = profiles
        self._remarks = remarks
        self._remarks_on = defaultdict(list)
        for number, remark in enumerate(remarks):
            for where in remark.labels:
                self._remarks_on[where].append(number)
        self._history = history or History([], [], [])
        self._series = {each.key_at(self._history.current): each for each in self._history.series}
        self._tests: list[Document] = []
        self._names: dict[str, None] = {}

    def add(self, test: str, items: Sequence[Row | Trend], figures: list[Document], **facts: object) -> None:
        notes = {number for where in set(map(label, items)) for number in self._remarks_on.get(where, ())}
        raw = test if readable(test) != test else None
        self._tests.append(
            {"figures": figures} | _given(label=readable(test), id=raw, notes=sorted(notes), **facts)
        )

    def figure(self, item: Row | Trend, **cells: object) -> Document:
        series = self._series.get((item.test, item.region, item.name))
        self._names[item.name] = None
        return _given(event=item.name, backend=item.backend, trend=series and self._trend(series), **cells)

    def finish(self, **heading: object) -> Document:
        history = self._history
        return {
            **heading,
            "tests": self._tests,
            "notes": [
                {"text": readable(each.text), "where": each.concerning(), "isProminent": each.is_prominent}
                for each in self._remarks
            ],
            **self.profiles.tables(),
            "sessions": [_session(history, position) for position in range(len(history.sessions))],
            "current": history.current,
            "baseline": history.baseline,
            "units": {unit: [*map(list, larger)] for unit, larger in LARGER_UNITS.items()},
            "words": {
                "detects": glossary.DETECTS,
                "notGated": glossary.NOT_GATED,
                "noise": glossary.NOISE,
                "unmarked": glossary.UNMARKED,
                "overlap": glossary.OVERLAP,
                "statuses": glossary.MEANINGS,
                "figures": [[name, glossary.meaning_of(name)] for name in self._names],
            },
        }

    def _trend(self, series: Trend) -> Document:
        return {
            "unit": series.unit,
            "values": [series.values.get(position) for position in range(len(self._history.sessions))],
            "shifts": [self._shift(shift, series) for shift in series.shifts],
        }

    def _shift(self, shift: Shift, series: Trend) -> Document:
        return {
            "kind": shift.kind,
            "from": shift.start,
            "to": shift.end,
            "worse": shift.row.verdict == "regressed",
            "lasts": shift in series.lasting,
            "change": format_row_change(shift.row),
            "text": history_view.describe(shift, self._history),
            "functions": [culprit.frame.function for culprit in shift.row.culprits],
        }


def _given(**facts: object) -> Document:
    """The page is smaller without what is absent."""
    return {key: value for key, value in facts.items() if value or type(value) in (int, float)}


def _origin(role: str, session: Session, text: str) -> list[str]:
    measured = measuring_date_of(session) if session.revision.get("date") else ""
    return [role, text, machine_of(session), measured]


def _session(history: History, position: int) -> Document:
    file, session = history.sessions[position]
    return {
        "file": file,
        "name": history_view.short_name(history, position),
        "hash": str(session.revision.get("commit") or ""),
        "commit": history_view.code_of(session),
        "date": date_of(session),
    }
