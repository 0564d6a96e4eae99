"""A history as text, Markdown and JSON."""

from collections import Counter
from collections.abc import Sequence

from pytest_pmu.model import label
from pytest_pmu.report.documents import Document, culprit_document, finite, header_document
from pytest_pmu.report.figures import counted, format_change, format_row_change, format_value
from pytest_pmu.report.markdown import Page, code, figure
from pytest_pmu.report.summary import commit_of, share_of
from pytest_pmu.report.table import Line, Style, Terminal
from pytest_pmu.report.trends import History, Shift, Trend

WORST_FIRST = ("drifting", "stepped", "improved", "steady", "not gated")
_STYLES: dict[str, Style] = {"drifting": "red", "stepped": "red", "improved": "green", "not gated": "dim"}
_HEADS = ("test", "figure", ">first", ">latest", ">change", "back end", "trend", "status")
_BARS = "▁▂▃▄▅▆▇█"
_BARS_SHOWN = 20
# A change smaller than this does not fill the height of a trend, or noise would look like news.
_FULL_HEIGHT = 0.01
_SERIES_SHOWN = 30
_SHIFTS_SHOWN = 4


def status_of(series: Trend) -> str:
    found = {(shift.kind, shift.row.verdict) for shift in series.shifts}
    if ("drift", "regressed") in found:
        return "drifting"
    if ("step", "regressed") in found:
        return "stepped"
    if any(verdict == "improved" for _, verdict in found):
        return "improved"
    return "steady" if series.gated else "not gated"


def change_of(series: Trend) -> float | None:
    values = series.comparable_values
    if values[0] == 0:
        return 0.0 if values[-1] == 0 else None
    return share_of(values[-1] - values[0], values[0])


def in_order(history: History) -> list[Trend]:
    return sorted(
        history.series, key=lambda each: (WORST_FIRST.index(status_of(each)), -abs(change_of(each) or 0))
    )


def history_headline(history: History) -> tuple[str, str]:
    numbers = Counter(map(status_of, history.series))
    counts = ", ".join(f"{numbers[status]:,} {status}" for status in WORST_FIRST if numbers[status])
    return (
        f"{counted(len(history.series), 'figure')} over {counted(len(history.sessions), 'session')}",
        counts,
    )


def describe(shift: Shift, history: History) -> str:
    start, end = (_session_name(history, position) for position in (shift.start, shift.end))
    if shift.kind == "break":
        return f"not comparable from {end}: {shift.row.reason}"
    where = f"at {end}" if shift.kind == "step" else f"from {start} to {end}"
    blame = f"; most in {shift.row.culprits[0].frame.function}" if shift.row.culprits else ""
    return f"{shift.kind} {format_row_change(shift.row)} {where}{blame}"


def notes_on(series: Trend) -> list[str]:
    gaps = sum(value is None for value in series.values.values())
    return [*series.marks, *([f"not counted in {counted(gaps, 'session')}"] if gaps else [])]


def history_lines(history: History, terminal: Terminal, *, verbose: bool = False) -> list[str]:
    ordered = in_order(history)
    shown = ordered[: None if verbose else _SERIES_SHOWN]
    table = []
    for series in shown:
        details = [describe(shift, history) for shift in series.shifts]
        if not verbose and len(details) > _SHIFTS_SHOWN:
            details[:-_SHIFTS_SHOWN] = [f"… {len(details) - _SHIFTS_SHOWN:,} earlier"]
        values, status = series.comparable_values, status_of(series)
        cells = (
            series.name,
            format_value(values[0], series.unit),
            format_value(values[-1], series.unit),
            format_change(change_of(series)),
            series.backend,
            _sparkline(values),
            status,
        )
        table.append(Line(label(series), cells, _STYLES.get(status, ""), details, notes_on(series)))
    first, latest = _session_name(history, 0), _session_name(history, -1)
    lines = terminal.paragraph(f"from {first} to {latest}", "dim")
    lines += terminal.table(_HEADS, table, whole_labels=verbose)
    if hidden := len(ordered) - len(shown):
        lines += terminal.paragraph(f"… and {counted(hidden, 'more figure')} (-v shows all)", "dim")
    return lines + terminal.paragraph(": ".join(history_headline(history)), "bold")


def history_markdown(history: History) -> str:
    page = Page(": ".join(history_headline(history)))
    page.add(f"From {code(_session_name(history, 0))} to {code(_session_name(history, -1))}")
    ordered = in_order(history)
    shifts = [
        f"- {code(label(series))} {code(series.name)}: {code(describe(shift, history))}"
        for series in ordered
        for shift in series.shifts
    ]
    page.listing(shifts[:_SERIES_SHOWN], len(shifts))
    page.listing(
        (f"- Passed over: {code(text)}" for text in history.problems), len(history.problems), share=0.1
    )
    page.fold(counted(len(ordered), "figure"))
    rows = (
        (
            code(label(series)),
            code(series.name),
            figure(series.comparable_values[0], series.unit),
            figure(series.comparable_values[-1], series.unit),
            format_change(change_of(series)).replace("<", "&lt;"),
            code(series.backend),
            _sparkline(series.comparable_values),
            " ".join([status_of(series), *map(code, notes_on(series))]),
        )
        for series in ordered
    )
    page.table(
        ("Test", "Figure", ">First", ">Latest", ">Change", "Back end", "Trend", "Status"),
        rows,
        len(ordered),
        0.95,
    )
    page.unfold()
    return str(page)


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
                "values": [series.values.get(position) for position in range(len(history.sessions))],
                "shifts": [_shift_document(shift) for shift in series.shifts],
                "notes": notes_on(series),
            }
            for series in in_order(history)
        ],
        "unreadable": history.problems,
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
    return f"{name} [{commit}]" if (commit := commit_of(session)) else name


def _sparkline(values: Sequence[float]) -> str:
    """Of more values than fit, an even selection that keeps both ends."""
    if len(values) > _BARS_SHOWN:
        values = [values[index * (len(values) - 1) // (_BARS_SHOWN - 1)] for index in range(_BARS_SHOWN)]
    low = min(values)
    span = max(max(values) - low, abs(low) * _FULL_HEIGHT) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
