"""Markdown for a pull-request comment or a job summary: the verdict first, the details folded."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pytest_pmu.model import Outcome, Row, Session, label
from pytest_pmu.report.failure import failure_message
from pytest_pmu.report.figures import counted, format_row_change, format_share, format_value
from pytest_pmu.report.remarks import Remark, comparison_remarks, marks, session_remarks
from pytest_pmu.report.summary import Sides, headline, noise_share, origin, sensitivity, worst_first
from pytest_pmu.report.text import printable, shortened

# GitHub refuses a comment of over 65,536 characters. Counting bytes leaves room for a line of the user's.
_BUDGET = 60_000
_LONGEST_TEXT = 600
_OPEN_ROWS = 25
_EXPLAINED_TESTS = 10
_SIGNS = {"passed": "✅", "failed": "❌", "nothing compared": "⚠️"}
_ROW_HEADS = ("Test", "Figure", ">Baseline", ">Now", ">Change", ">Detects", "Back end", "Verdict")


class Page:
    """Markdown that stays within the budget, and says what it left out to do so."""

    def __init__(self, title: str) -> None:
        self._lines: list[str] = []
        self._room = _BUDGET
        self.add(f"### {title}")

    def add(self, *lines: str) -> None:
        self._lines += [*lines, ""]
        self._room -= sum(map(_size, lines)) + 1

    def listing(
        self, lines: Iterable[str], total: int, *, head: Sequence[str] = (), share: float = 0.5
    ) -> None:
        """As many lines as fit in a share of the room that is left."""
        kept, room = [], self._room * share
        for line in lines:
            room -= _size(line)
            if room < 0:
                break
            kept.append(line)
        if kept:
            self.add(*head, *kept)
        if len(kept) < total:
            self.add(f"… and {total - len(kept):,} more, which the HTML and JSON reports have.")

    def table(
        self, heads: Sequence[str], rows: Iterable[Sequence[str]], total: int, share: float = 0.5
    ) -> None:
        titles = _table_line(head.removeprefix(">") for head in heads)
        rule = _table_line("--:" if head.startswith(">") else ":--" for head in heads)
        self.listing(map(_table_line, rows), total, head=(titles, rule), share=share)

    def fold(self, summary: str) -> None:
        self.add(f"<details><summary>{summary.replace('<', '&lt;')}</summary>")

    def unfold(self) -> None:
        self.add("</details>")

    def remarks(self, remarks: Sequence[Remark]) -> None:
        if remarks:
            self.fold(counted(len(remarks), "note"))
            lines = (f"- {code(remark.text)} in {code(remark.concerning(2))}" for remark in remarks)
            self.listing(lines, len(remarks), share=0.25)
            self.unfold()

    def __str__(self) -> str:
        return "\n".join(self._lines)


def code(text: str) -> str:
    """Users' text goes in a code span: the one place where GitHub makes no link, mention or markup of it."""
    text = shortened(printable(text), _LONGEST_TEXT)
    if not text.strip():
        return ""
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def session_markdown(session: Session) -> str:
    page = Page(f"pytest-pmu: {counted(len(session.measurements), 'measurement')}")
    page.add(f"Session: {code(origin(session))}")
    page.remarks(session_remarks(session))
    total = sum(len(measurement.readings) for measurement in session.measurements)
    if total > _OPEN_ROWS:
        page.fold(counted(total, "figure"))
    page.table(("Test", "Figure", ">Value", ">Noise", "Back end"), _session_rows(session), total, share=0.95)
    if total > _OPEN_ROWS:
        page.unfold()
    return str(page)


def comparison_markdown(outcome: Outcome) -> str:
    comparison, objections, uncompared = outcome.comparison, outcome.objections, outcome.accounts.uncompared
    page = Page(f"{_SIGNS[outcome.verdict]} {': '.join(headline(outcome))}")
    page.add(f"Baseline: {code(origin(comparison.base))}<br>Now: {code(origin(comparison.new))}")
    lines = (
        f"- {'**Not compared**' if fails else 'Not compared'}: {code(test)}: {code(cause)}"
        for test, cause, fails in uncompared[:_OPEN_ROWS]
    )
    page.listing(lines, len(uncompared), share=0.3)
    sides = Sides(comparison)
    rows = worst_first(comparison.rows)
    leading = [row for row in rows if row.fails or row.verdict == "inconclusive"][:_OPEN_ROWS]
    page.table(_ROW_HEADS, (_cells(row, sides) for row in leading), len(leading))
    page.listing(
        (f"- Objection: {code(note.text)}" for note in objections[:_OPEN_ROWS]), len(objections), share=0.2
    )
    _explain(page, "The functions that grew", [row for row in rows if row.culprits and row.fails])
    improved = [row for row in rows if row.culprits and row.verdict == "improved"]
    _explain(page, "The functions that shrank", improved)
    page.remarks(comparison_remarks(comparison))
    for verdict, group in groupby(rows[len(leading) :], key=lambda row: row.verdict):
        folded = list(group)
        more = "more " if leading and leading[-1].verdict == verdict else ""
        detects = sensitivity(folded) if verdict in ("unchanged", "inconclusive") else ""
        page.fold(f"{len(folded):,} {more}{verdict or 'not gated'}" + (f" ({detects})" if detects else ""))
        page.table(_ROW_HEADS, (_cells(row, sides) for row in folded), len(folded))
        page.unfold()
    return str(page)


def _explain(page: Page, title: str, rows: list[Row]) -> None:
    tests = list(dict.fromkeys(row.test for row in rows))[:_EXPLAINED_TESTS]
    blocks = []
    for test in tests:
        message = failure_message([row for row in rows if row.test == test])
        fence = _fence(message, 3)
        blocks.append(f"{code(test)}\n\n{fence}text\n{message}\n{fence}\n")
    if blocks:
        page.fold(title)
        page.listing(blocks, len({row.test for row in rows}), share=0.4)
        page.unfold()


def _session_rows(session: Session) -> Iterator[Sequence[str]]:
    for measurement in session.measurements:
        for reading in measurement.readings:
            value = "not counted" if reading.value is None else figure(reading.value, reading.unit)
            yield (
                code(label(measurement)),
                code(reading.name),
                " ".join([value, *map(code, marks(measurement, reading))]),
                _plain(format_share(noise_share(reading))),
                code(measurement.backend),
            )


def _cells(row: Row, sides: Sides) -> Sequence[str]:
    verdict = f"**{row.verdict}**" if row.fails else row.verdict or "not gated"
    return (
        code(label(row)),
        code(row.name),
        figure(row.base, row.unit),
        "not counted" if row.new is None and row.reason else figure(row.new, row.unit),
        _plain(format_row_change(row)),
        _plain(format_share(row.detectable)),
        code(row.backend),
        " ".join([verdict, *map(code, sides.marks(row))]),
    )


def figure(value: float | None, unit: str) -> str:
    return _plain(format_value(value, unit))


def _plain(text: str) -> str:
    """A figure needs no code span, unless its unit, which comes from the file, is an odd one."""
    return text.replace("<", "&lt;") if re.fullmatch(r"[-+<\d.,%e]+( \w+)?", text) else code(text)


def _table_line(cells: Iterable[str]) -> str:
    # A bar ends the cell even within a code span. Some renderers pair up the backslashes before it.
    escaped = (re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _size(line: str) -> int:
    return len(line.encode()) + 1
