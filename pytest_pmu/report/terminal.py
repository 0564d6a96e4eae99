"""Sessions and comparisons as text: the worst first, and short unless asked for everything."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from pytest_pmu.model import Measurement, Note, Outcome, Row, Session, Uncompared, Verdict, label
from pytest_pmu.report.accepting import Advice, how_to_accept
from pytest_pmu.report.compared_tests import reported_rows, verdict_of, worst_first
from pytest_pmu.report.failure import HOW_TO_ACCEPT, culprit_lines
from pytest_pmu.report.figures import (
    counted,
    format_detectable,
    format_noise,
    format_row_change,
    format_value,
    noise_share,
)
from pytest_pmu.report.findings import finding_lines, shown_findings, title_of, unmeasured_changes
from pytest_pmu.report.remarks import Remark, comparison_remarks, marks, session_remarks
from pytest_pmu.report.summary import Sides, caveat, headline, sensitivity
from pytest_pmu.report.table import Line, Style, Terminal
from pytest_pmu.report.text import printable

_SESSION_ROWS = 30
_FAILING_ROWS = 20
_OTHER_ROWS = 10
_ROWS_WITH_CULPRITS = 5
_REMARKS = 8
_STILL = 0.005
_STYLES: dict[Verdict | None, Style] = {
    "regressed": "red",
    "not-comparable": "red",
    "inconclusive": "yellow",
    "accepted": "yellow",
    "improved": "green",
    None: "dim",
}
_NOTHING_COMPARED = (
    "Check that the baseline is of the same tests and figures, or record a new one. "
    "Cycles, clocks and metrics are gated only by a tolerance that names them, such as cycles=5%."
)
_SESSION_HEADS = ("test", "figure", ">value", ">noise", "back end")
_COMPARISON_HEADS = ("test", "figure", ">baseline", ">now", ">change", ">detects", "back end", "verdict")


def session_lines(
    session: Session, terminal: Terminal, *, verbose: bool = False, dropped: int = 0
) -> list[str]:
    """`dropped` is the number of measurements that the run did not keep."""
    shown = list(session.measurements) if verbose else worth_showing(session.measurements, dropped)
    rows = [line for measurement in shown for line in _measurement_lines(measurement, verbose)]
    lines = terminal.table(_SESSION_HEADS, rows, whole_labels=verbose)
    lines += terminal.left_out(len(session.measurements) + dropped - len(shown), "measurement")
    extras = dict.fromkeys(r.name for each in shown for r in each.readings if r.extra)
    if extras and not verbose:
        lines += terminal.paragraph(f"also measured, and gated: {', '.join(extras)} (-v shows them)", "dim")
    return lines + remark_lines(terminal, session_remarks(session), verbose)


def comparison_lines(
    outcome: Outcome, terminal: Terminal, *, verbose: bool = False, after_failures: bool = False
) -> list[str]:
    """`after_failures` is whether pytest itself prints each red test's failure, and the run's errors."""
    comparison, sides = outcome.comparison, Sides(outcome.comparison)
    rows = [row for row in reported_rows(outcome) if verbose or _is_worth_mentioning(row, sides)]
    remarks, to_accept = comparison_remarks(comparison), outcome.to_accept
    lines = _uncompared_lines(outcome.accounts.uncompared, terminal, verbose)
    if comparison.new.against and not verbose:
        findings = shown_findings(outcome)
        told = [each for each in findings if after_failures and each.to_accept]
        for each in (each for each in findings if each not in told):
            said = finding_lines(each) if each.fails else [title_of(each)]
            lines += (terminal.paint(line, "red" if each.fails else "yellow") for line in said)
        in_findings = {row for each in outcome.findings for row in each.rows}
        rows = [row for row in rows if row.verdict not in ("unchanged", None) and row not in in_findings]
        notes = {note.text for each in findings if each.fails for row in each.rows for note in row.notes}
        remarks = [each for each in remarks if each.text not in notes]
        to_accept = tuple(line for line in to_accept if line not in (each.to_accept for each in told))
    lines += _table_lines(rows, sides, terminal, verbose=verbose, is_red=not outcome.passed)
    errors = [each for each in comparison.new.errors if after_failures and each.code != "pytest-failed"]
    untold = [each for each in outcome.objections if each not in errors]
    return lines + _closing_lines(replace(outcome, to_accept=to_accept), remarks, untold, terminal, verbose)


def _table_lines(
    mentioned: Sequence[Row], sides: Sides, terminal: Terminal, *, verbose: bool, is_red: bool
) -> list[str]:
    shown: list[Row] = []
    left_out = []
    for verdict, group in groupby(worst_first(mentioned), key=lambda row: row.verdict):
        rows = list(group)
        limit = len(rows) if verbose else _FAILING_ROWS if rows[0].fails else _OTHER_ROWS
        if verdict is None and not verbose:  # what is neither gated nor moving would crowd out the rest
            rows.sort(key=_is_still)
            limit = min(limit, sum(not _is_still(row) for row in rows))
        shown += rows[:limit]
        if rest := rows[limit:]:
            detects = sensitivity(rest) if verdict in ("unchanged", "inconclusive") else ""
            left_out.append(f"{len(rest):,} {verdict_of(rest[0])}" + (f" ({detects})" if detects else ""))
    explained = [row for row in shown if row.fails][:_ROWS_WITH_CULPRITS]
    red = {row.test for row in shown if row.fails}
    explained += [row for row in shown if row.verdict == "improved" and row.test not in red][
        :_ROWS_WITH_CULPRITS
    ]
    # A test's rows stand together, where its worst one would.
    places = {test: place for place, test in enumerate(dict.fromkeys(row.test for row in shown))}
    shown.sort(key=lambda row: places[row.test])
    table = [_row_line(row, sides, verbose or row in explained) for row in shown]
    lines = terminal.table(_COMPARISON_HEADS, table, whole_labels=verbose)
    if left_out:
        more = counted(len(mentioned) - len(shown), "more figure")
        lines += terminal.paragraph(f"… and {more}: {', '.join(left_out)}; -v shows all", "dim")
    if key := _key(shown, is_read_closely=verbose or is_red):
        lines += terminal.paragraph(key, "dim")
    return lines


def _closing_lines(
    outcome: Outcome, remarks: Sequence[Remark], objections: Sequence[Note], terminal: Terminal, verbose: bool
) -> list[str]:
    comparison = outcome.comparison
    lines = remark_lines(terminal, [each for each in remarks if each.code != "accepted"], verbose)
    lines += remark_lines(terminal, [each for each in remarks if each.code == "accepted"], verbose=True)
    for warning in outcome.warnings:
        lines += terminal.paragraph(f"warning: {warning.text}", "yellow")
    for objection in objections[: None if verbose else _FAILING_ROWS]:
        lines += terminal.paragraph(f"objection: {objection.text}", "red")
    if outcome.passed and not comparison.new.passed:
        lines += terminal.paragraph(
            f"note: the verdict is of the measured tests alone: {caveat(comparison.new)}", "yellow"
        )
    if outcome.verdict == "nothing compared" and not outcome.objections:
        lines += terminal.paragraph(_NOTHING_COMPARED, "yellow")
    if unmeasured := unmeasured_changes(outcome):
        lines += terminal.paragraph(unmeasured, "yellow")
    # In pytest's output, each failure has its own command for a stored baseline.
    advice = how_to_accept(outcome) if outcome.files else [Advice(HOW_TO_ACCEPT, outcome.to_accept)]
    for sentence, to_copy in (each for each in advice if each.to_copy):
        lines += terminal.paragraph(sentence)
        lines += map(printable, to_copy)  # never wrapped, so that it can be pasted
    return lines + terminal.paragraph(": ".join(headline(outcome)), "green" if outcome.passed else "red")


def _uncompared_lines(tests: Sequence[Uncompared], terminal: Terminal, verbose: bool) -> list[str]:
    shown, lines = tests[: None if verbose else _FAILING_ROWS], []
    for test, cause, fails in shown:
        lines += terminal.paragraph(f"not compared: {test}: {cause}", "red" if fails else "yellow")
    return lines + terminal.left_out(len(tests) - len(shown), "test", " not compared")


def _key(rows: Sequence[Row], *, is_read_closely: bool) -> str:
    """A green run stays short: it explains "detects" only where that decided a verdict."""
    detecting = [row for row in rows if row.verdict and row.detectable is not None]
    meanings = []
    if any(is_read_closely or row.verdict == "inconclusive" for row in detecting):
        meanings.append("detects: the smallest change that would fail")
    if any(row.verdict is None for row in rows):
        meanings.append("not gated: for information only")
    return "; ".join(meanings)


def _is_worth_mentioning(row: Row, sides: Sides) -> bool:
    """A figure that the test did not name is news only if it moved."""
    if row.extra:
        return row.moved
    is_quiet = row.verdict is None and (_is_still(row) or row.base is None)
    return not is_quiet or sides.is_named(row)


def _is_still(row: Row) -> bool:
    return not row.moved and row.change is not None and abs(row.change) < _STILL


def remark_lines(terminal: Terminal, remarks: Sequence[Remark], verbose: bool) -> list[str]:
    shown, lines = remarks[: None if verbose else _REMARKS], []
    for remark in shown:
        lines += terminal.paragraph(f"note: {remark.text}", "yellow")
        lines += terminal.paragraph(f"in {remark.concerning()}", indent="  ")
    return lines + terminal.left_out(len(remarks) - len(shown), "note")


def worth_showing(measurements: Sequence[Measurement], dropped: int = 0) -> list[Measurement]:
    """All of a small session; of a large one, the costliest."""
    if not dropped and sum(map(_named_figures, measurements)) <= _SESSION_ROWS:
        return list(measurements)

    def cost(measurement: Measurement) -> float:
        return next(iter(measurement.values.values()), 0)

    chosen, room = [], _SESSION_ROWS
    for measurement in sorted(measurements, key=cost, reverse=True):
        if room <= 0:
            break
        chosen.append(measurement)
        room -= _named_figures(measurement) or 1
    return chosen


def _named_figures(measurement: Measurement) -> int:
    return sum(not reading.extra for reading in measurement.readings)


def _measurement_lines(measurement: Measurement, verbose: bool) -> Iterator[Line]:
    for reading in (each for each in measurement.readings if verbose or not each.extra):
        missing = reading.value is None
        cells = (
            reading.name,
            "not counted" if missing else format_value(reading.value, reading.unit),
            "" if noise_share(reading) is None else format_noise(reading),
            reading.backend or measurement.backend,
        )
        yield Line(label(measurement), cells, "yellow" if missing else "", marks=marks(measurement, reading))


def _row_line(row: Row, sides: Sides, with_culprits: bool) -> Line:
    cells = (
        row.name,
        format_value(row.base, row.unit),
        "not counted" if row.new is None and row.reason else format_value(row.new, row.unit),
        format_row_change(row),
        format_detectable(row),
        row.backend,
        verdict_of(row),
    )
    details = culprit_lines(row) if with_culprits else ()
    return Line(label(row), cells, _STYLES.get(row.verdict, ""), details, sides.marks(row))
