"""A history as text, Markdown and JSON."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_pmu.model import Session
from pytest_pmu.report.compared_tests import figure_name, weighed
from pytest_pmu.report.documents import Document, culprit_document, header_document
from pytest_pmu.report.figures import counted, finite, format_difference, format_row_change, format_value
from pytest_pmu.report.glossary import MEANINGS
from pytest_pmu.report.markdown import Page, code, figure, plain, prose
from pytest_pmu.report.summary import commit_of
from pytest_pmu.report.table import Line, Style, Terminal
from pytest_pmu.report.trends import History, Shift, Trend
from pytest_pmu.sessions.ids import readable

WORST_FIRST = ("drifting", "stepped", "improved", "recovered", "steady", "not gated")
_STYLES: dict[str, Style] = {"drifting": "red", "stepped": "red", "improved": "green", "not gated": "dim"}
_HEADS = ("test", "figure", ">first", ">latest", ">change", "back end", "trend", "status")
_BARS = "▁▂▃▄▅▆▇█"
_BARS_SHOWN = 20
# A change smaller than this does not fill the height of a trend, or noise would look like news.
_FULL_HEIGHT = 0.01
_TESTS_SHOWN = 30
_SHIFTS_SHOWN = 4


class TrendsOfTest(NamedTuple):
    """A test's figures over time. The first stands for the test."""

    test: str
    series: list[Trend]

    @property
    def status(self) -> str:
        return status_of(self.series[0])

    @property
    def also_moved(self) -> list[Trend]:
        return [each for each in self.series[1:] if _moved(each)]

    def name_of(self, series: Trend) -> str:
        return figure_name(series, self.series)


def status_of(series: Trend) -> str:
    """Where the figure stands today."""
    if series.lasting:
        return "drifting" if any(shift.kind == "drift" for shift in series.lasting) else "stepped"
    if series.improved:
        return "improved"
    if not series.gated:
        return "not gated"
    return "recovered" if series.shifts and series.shifts[-1].kind != "break" else "steady"


def change_of(series: Trend) -> float | None:
    values = series.comparable_values
    if values[0] == 0:
        return 0.0 if values[-1] == 0 else None
    return finite((values[-1] - values[0]) / abs(values[0]))


def change_text(series: Trend) -> str:
    values = series.comparable_values
    return format_difference(values[0], values[-1], series.unit)


def in_order(series: Iterable[Trend]) -> list[Trend]:
    return sorted(series, key=lambda each: (WORST_FIRST.index(status_of(each)), -abs(change_of(each) or 0)))


def by_test(history: History) -> list[TrendsOfTest]:
    """The worst first."""
    grouped = defaultdict(list)
    for series in history.series:
        grouped[series.test].append(series)
    tests = {test: TrendsOfTest(test, sorted(series, key=_precedence)) for test, series in grouped.items()}
    return [tests[first.test] for first in in_order(each.series[0] for each in tests.values())]


def _precedence(series: Trend) -> tuple[int, bool, float]:
    """The worst first. Of those that did not move: a named one, a gated one, the last one measured."""
    status = status_of(series)
    rank = WORST_FIRST.index(status)
    if status == "recovered":
        return rank, series.extra, 0
    if not _moved(series):
        return len(WORST_FIRST) + series.extra, not series.gated, -max(series.values)
    change = change_of(series)
    return rank, False, -weighed(math.inf if change is None else abs(change), extra=series.extra)


def _moved(series: Trend) -> bool:
    return bool(series.lasting) or series.improved


def history_headline(history: History) -> tuple[str, str]:
    numbers = Counter(test.status for test in by_test(history))
    counts = ", ".join(f"{numbers[status]:,} {status}" for status in WORST_FIRST if numbers[status])
    return f"{counted(numbers.total(), 'test')} over {counted(len(history.sessions), 'session')}", counts


def describe(shift: Shift, history: History) -> str:
    start, end = (_session_name(history, position) for position in (shift.start, shift.end))
    if shift.kind == "break":
        return f"not comparable from {end}: {shift.row.reason}"
    where = f"at {end}" if shift.kind == "step" else f"from {start} to {end}"
    blame = f"; most in {shift.row.culprits[0].frame.function}" if shift.row.culprits else ""
    return f"{shift.kind} {format_row_change(shift.row)} {where}{blame}"


def about_edits(history: History) -> str:
    return (
        f"left out: uncommitted edits in {counted(len(history.left_out), 'session')}, "
        "since their commits were measured too (--uncommitted shows them)"
    )


def notes_on(series: Trend) -> list[str]:
    gaps = sum(value is None for value in series.values.values())
    return [*series.marks, *([f"not counted in {counted(gaps, 'session')}"] if gaps else [])]


def history_lines(history: History, terminal: Terminal, *, verbose: bool = False) -> list[str]:
    tests = by_test(history)
    shown = tests[: None if verbose else _TESTS_SHOWN]
    table = []
    for test, series in _listed(shown, everything=verbose):
        details = [describe(shift, history) for shift in series.shifts]
        if not verbose and len(details) > _SHIFTS_SHOWN:
            details[:-_SHIFTS_SHOWN] = [f"… {len(details) - _SHIFTS_SHOWN:,} earlier"]
        values, status = series.comparable_values, status_of(series)
        cells = (
            test.name_of(series),
            format_value(values[0], series.unit),
            format_value(values[-1], series.unit),
            change_text(series),
            series.backend,
            _sparkline(values),
            status,
        )
        table.append(Line(test.test, cells, _STYLES.get(status, ""), details, notes_on(series)))
    first, latest = _session_name(history, 0), _session_name(history, -1)
    lines = terminal.paragraph(f"from {first} to {latest}", "dim")
    lines += terminal.table(_HEADS, table, whole_labels=verbose)
    lines += terminal.left_out(len(tests) - len(shown), "test")
    if history.left_out:
        lines += terminal.paragraph(about_edits(history), "dim")
    return lines + terminal.paragraph(": ".join(history_headline(history)), "bold")


def _listed(tests: Iterable[TrendsOfTest], *, everything: bool) -> Iterator[tuple[TrendsOfTest, Trend]]:
    for test in tests:
        for series in test.series if everything else (test.series[0], *test.also_moved):
            yield test, series


def history_markdown(history: History) -> str:
    page = Page(": ".join(history_headline(history)))
    page.add(f"From {code(_session_name(history, 0))} to {code(_session_name(history, -1))}")
    if history.left_out:
        page.add(prose(about_edits(history)))
    tests = by_test(history)
    shifted = [test for test in tests if test.series[0].shifts]
    page.listing((_shifts_markdown(test, history) for test in shifted[:_TESTS_SHOWN]), len(shifted))
    page.listing(
        (f"- Passed over: {prose(text)}" for text in history.problems), len(history.problems), share=0.1
    )
    page.fold(counted(len(tests), "test"))
    statuses = dict.fromkeys(test.status for test in tests)
    page.add(*(f"- **{status}**: {MEANINGS[status]}" for status in statuses))
    heads = ("Test", "Status", ">Change", "Figure", ">First", ">Latest", "Trend")
    page.table(heads, map(_cells, tests), len(tests), 0.95)
    page.unfold()
    return str(page)


def _shifts_markdown(test: TrendsOfTest, history: History) -> str:
    lines = [f"- **{test.status}**: {code(readable(test.test))}"]
    for series in (test.series[0], *test.also_moved):
        name = code(test.name_of(series))
        lines += (f"  - {name}: {code(describe(each, history))}" for each in series.shifts[-_SHIFTS_SHOWN:])
        if earlier := len(series.shifts[:-_SHIFTS_SHOWN]):
            lines.append(f"  - {name}: and {earlier:,} earlier")
    return "\n".join(lines)


def _cells(test: TrendsOfTest) -> Sequence[str]:
    series = test.series[0]
    return (
        code(readable(test.test)),
        " ".join([test.status, *map(code, notes_on(series))]),
        plain(change_text(series)),
        code(test.name_of(series)),
        figure(series.comparable_values[0], series.unit),
        figure(series.comparable_values[-1], series.unit),
        _sparkline(series.comparable_values),
    )


def history_document(history: History) -> Document:
    return {
        "sessions": [{"file": name} | header_document(session) for name, session in history.sessions],
        "series": [
            {
                "test": series.test,
                "region": series.region,
                "name": series.name,
                "backend": series.backend,
                "unit": series.unit,
                "status": status_of(series),
                "extra": series.extra,
                "values": [series.values.get(position) for position in range(len(history.sessions))],
                "shifts": [_shift_document(shift) for shift in series.shifts],
                "notes": notes_on(series),
            }
            for series in in_order(history.series)
        ],
        "unreadable": history.problems,
        "left_out": history.left_out,
    }


def _shift_document(shift: Shift) -> Document:
    return {
        "kind": shift.kind,
        "from": shift.start,
        "to": shift.end,
        "change": finite(shift.row.change),
        "verdict": shift.row.verdict,
        "reason": shift.row.reason or None,
        "culprits": [culprit_document(culprit) for culprit in shift.row.culprits],
    }


def _session_name(history: History, position: int) -> str:
    name, session = history.sessions[position]
    name = name or "this run"
    return f"{name} [{commit}]" if (commit := code_of(session)) else name


def code_of(session: Session) -> str:
    """What it measured, so that an edit is not taken for the commit beneath it."""
    commit = commit_of(session, mark_of_edits="")
    return f"uncommitted edits on {commit}" if commit and session.revision.get("dirty") else commit


def _sparkline(values: Sequence[float]) -> str:
    """Of more values than fit, an even selection that keeps both ends."""
    if len(values) > _BARS_SHOWN:
        values = [values[index * (len(values) - 1) // (_BARS_SHOWN - 1)] for index in range(_BARS_SHOWN)]
    low = min(values)
    span = max(max(values) - low, abs(low) * _FULL_HEIGHT) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
