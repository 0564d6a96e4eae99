"""A history as text, Markdown and JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pytest_pmu.model import Number, Session
from pytest_pmu.report.compared_tests import figure_name, weighed
from pytest_pmu.report.documents import Document, culprit_document, header_document
from pytest_pmu.report.figures import (
    counted,
    finite,
    format_difference,
    format_row_change,
    format_value,
    share_between,
)
from pytest_pmu.report.glossary import MEANINGS
from pytest_pmu.report.markdown import Page, code, figure, plain, prose
from pytest_pmu.report.shifts import Shift, Trend
from pytest_pmu.report.summary import commit_of
from pytest_pmu.report.table import Line, Style, Terminal
from pytest_pmu.report.trends import History
from pytest_pmu.sessions.ids import readable

WORST_FIRST = (
    "drifting",
    "stepped",
    "failing",
    "improved",
    "recovered",
    "steady",
    "measured once",
    "not gated",
    "not measured",
)
_STYLES: dict[str, Style] = {
    "drifting": "red",
    "stepped": "red",
    "failing": "yellow",
    "improved": "green",
    "not gated": "dim",
    "not measured": "dim",
}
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
    if series.absence:
        status = series.absence.status
        return "failing" if status and status.kind == "failed" else "not measured"
    if series.lasting:
        return "drifting" if any(shift.kind == "drift" for shift in series.lasting) else "stepped"
    if series.improved:
        return "improved"
    if not series.gated:
        return "not gated"
    if len(series.comparable_values) == 1:
        return "measured once"
    return "recovered" if series.shifts and series.shifts[-1].kind != "break" else "steady"


def ends_of(series: Trend) -> tuple[Number | None, Number | None]:
    """The first value since the last break and the latest. A single value is only one of the two."""
    values = series.comparable_values
    if series.absence:
        return values[0], None
    return values[0] if values[1:] else None, values[-1]


def change_of(series: Trend) -> float | None:
    first, latest = ends_of(series)
    return None if first is None or latest is None else share_between(first, latest)


def change_text(series: Trend) -> str:
    first, latest = ends_of(series)
    return "-" if first is None or latest is None else format_difference(first, latest, series.unit)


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
    """The worst first. Of those that did not move: a current one, a named one, a gated one, the last one."""
    status = status_of(series)
    rank = WORST_FIRST.index(status)
    if status == "recovered":
        return rank, series.extra, 0
    if not _moved(series):
        rank = len(WORST_FIRST) + 2 * bool(series.absence) + series.extra
        return rank, not series.gated, -series.last_measured
    return rank, False, -weighed(abs(change_of(series) or 0), extra=series.extra)


def _moved(series: Trend) -> bool:
    return not series.absence and (bool(series.lasting) or series.improved)


def history_headline(history: History) -> tuple[str, str]:
    numbers = Counter(test.status for test in by_test(history))
    counts = ", ".join(f"{numbers[status]:,} {status}" for status in WORST_FIRST if numbers[status])
    return f"{counted(numbers.total(), 'test')} over {counted(len(history.sessions), 'session')}", counts


def describe(shift: Shift, history: History) -> str:
    if shift.kind == "break":
        return f"not comparable from {_session_name(history, shift.end)}: {shift.row.reason}"
    blame = f"; most in {shift.row.culprits[0].frame.function}" if shift.row.culprits else ""
    return size_and_place(shift, partial(_session_name, history)) + blame


def size_and_place(shift: Shift, name_at: Callable[[int], str]) -> str:
    """The session at its start is the last with the old value, so its commit is not to blame."""
    first, last = name_at(shift.start + 1), name_at(shift.end)
    place = f"from {first} to {last}" if shift.kind == "drift" else f"somewhere from {first} to {last}"
    return f"{shift.kind} {format_row_change(shift.row)} {f'at {last}' if first == last else place}"


def about_edits(history: History) -> str:
    return (
        f"left out: uncommitted edits in {counted(len(history.left_out), 'session')}, "
        "since their commits were measured too (--uncommitted shows them)"
    )


def notes_on(series: Trend, history: History) -> list[str]:
    return [*marks_on(series), *when_measured(series, history)]


def marks_on(series: Trend) -> list[str]:
    gaps = sum(value is None for value in series.values.values())
    return [*series.marks, *([f"not counted in {counted(gaps, 'session')}"] if gaps else [])]


def when_measured(series: Trend, history: History) -> list[str]:
    """Nothing for a figure that has a trend up to the latest session, under one id."""
    notes, last = [], series.last_measured
    if last < len(history.sessions) - 1 or len(series.comparable_values) == 1:
        session = history.sessions[last][1]
        day = str(session.revision.get("date") or session.created)[:10]
        value = f": {format_value(series.values[last], series.unit)}" if series.absence else ""
        notes.append(f"last measured at {short_name(history, last)}{f' ({day})' if day else ''}{value}")
    if series.absence and (status := series.absence.status):
        what = "not measured" if status.kind == "unmarked" else status.kind
        cause = status.brief or status.cause  # Markdown is published, so it has no exception's text
        where = short_name(history, series.absence.position)
        notes.append(f"{what} at {where}{f': {cause}' if cause else ''}")
    if earlier := next((each for each in reversed(series.renames) if each.test != series.test), None):
        notes.append(f"renamed from {readable(earlier.test)} at {short_name(history, earlier.position)}")
    return notes


def history_lines(history: History, terminal: Terminal, *, verbose: bool = False) -> list[str]:
    tests = by_test(history)
    shown = tests[: None if verbose else _TESTS_SHOWN]
    table = []
    for test, series in _listed(shown, everything=verbose):
        details = [describe(shift, history) for shift in series.shifts]
        if not verbose and len(details) > _SHIFTS_SHOWN:
            details[:-_SHIFTS_SHOWN] = [f"… {len(details) - _SHIFTS_SHOWN:,} earlier"]
        status = status_of(series)
        cells = (
            test.name_of(series),
            *(format_value(value, series.unit) for value in ends_of(series)),
            change_text(series),
            series.backend,
            _sparkline(series.comparable_values),
            status,
        )
        table.append(Line(test.test, cells, _STYLES.get(status, ""), details, notes_on(series, history)))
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
    page.table(heads, (_cells(test, history) for test in tests), len(tests), 0.95)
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


def _cells(test: TrendsOfTest, history: History) -> Sequence[str]:
    series = test.series[0]
    return (
        code(readable(test.test)),
        " ".join([test.status, *map(code, notes_on(series, history))]),
        plain(change_text(series)),
        code(test.name_of(series)),
        *(figure(value, series.unit) for value in ends_of(series)),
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
                "notes": notes_on(series, history),
                "last_measured": series.last_measured,
                "earlier_ids": earlier_ids(series),
            }
            for series in in_order(history.series)
        ],
        "unreadable": history.problems,
        "left_out": history.left_out,
    }


def earlier_ids(series: Trend) -> list[str]:
    return list(dict.fromkeys(each.test for each in series.renames if each.test != series.test))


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


def short_name(history: History, position: int) -> str:
    file, session = history.sessions[position]
    commit = str(session.revision.get("commit") or "")
    edits = "+changes" if commit and session.revision.get("dirty") else ""
    return str(session.revision.get("tag") or commit[:7] + edits or file or "this run")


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
