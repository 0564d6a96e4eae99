"""Markdown for a pull-request comment or a job summary: the verdict first, the details folded."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pytest_pmu.events.names import unit_of
from pytest_pmu.gate.findings import culprit_of
from pytest_pmu.model import Comparison, Culprit, Finding, Measurement, Outcome, Row, Session, label
from pytest_pmu.report.accepting import how_to_accept
from pytest_pmu.report.compared_tests import ComparedTest, compared_tests, costliest_first, verdict_of
from pytest_pmu.report.failure import basis_of, delta_of, place_of, sentence
from pytest_pmu.report.figures import (
    counted,
    format_delta,
    format_detectable,
    format_noise,
    format_part,
    format_row_change,
    format_value,
)
from pytest_pmu.report.findings import (
    HOW_TO_TELL_GROWTH,
    details_of,
    scaling_test,
    shown_findings,
    subject_and_effect,
    unmeasured_changes,
)
from pytest_pmu.report.glossary import DETECTS, MEANINGS, NOT_GATED, OVERLAP, meaning_of
from pytest_pmu.report.remarks import Remark, comparison_remarks, marks, session_remarks
from pytest_pmu.report.source import Sources
from pytest_pmu.report.summary import Sides, headline, origin, origins, sensitivity, unreached_by_cause
from pytest_pmu.report.text import clipped, printable, shortened
from pytest_pmu.sessions.ids import readable

# GitHub refuses a comment of over 65,536 characters. Counting bytes leaves room for a line of the user's.
_BUDGET = 60_000
_LONGEST_TEXT = 600
_OPEN_ROWS = 25
_EXPLAINED_TESTS = 10
_SIGNS = {"passed": "✅", "failed": "❌", "nothing compared": "⚠️"}
_EXPLAINED_STATUSES = ("regressed", "inconclusive", "accepted")
_LINES_SHOWN = 3
_OTHER_FUNCTIONS = 2
_LONGEST_LINE = 120
_TEST_HEADS = ("Test", ">Change", "Figure", ">Baseline", ">Now", ">Detects", "Back end")
# A word or a quoted phrase, with the punctuation around it. A bracket stays in a word that opened it.
_WORD = re.compile(r"(\(?)(`[^`]+`|'[^']+'|[^ (]+?|[^ ]*\)|[^ ]+?)([).,;:!?]*)(?= |$)")
# As in the note "a repeat failed (KeyError: text), so …". Only the type is published.
_QUOTED_EXCEPTION = re.compile(r"(failed \([\w.]+): (?:.*(?=\)[,.])|.*)")
_HARMLESS = re.compile(r"[^\W\d_]+(?:[-'][^\W\d_]+)*|[-+]?\d+(?:[.,]\d+)*%?|[→…]")


class Page:
    """Markdown that stays within the budget, and says what it left out to do so."""

    def __init__(self, title: str) -> None:
        self._lines: list[str] = []
        self._room = _BUDGET
        self.add(f"### {title}")

    def add(self, *lines: str) -> None:
        self._lines += [*lines, ""]
        self._room -= sum(map(_size, lines)) + 1

    def add_if_it_fits(self, text: str, share: float) -> bool:
        """In a share of the room that is left."""
        if fits := _size(text) <= self._room * share:
            self.add(text)
        return fits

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
            self.listing(map(_remark_line, remarks), len(remarks), share=0.25)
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


def prose(text: str) -> str:
    """A sentence that may quote users' text. Any word but an ordinary one or a number goes in a code span.

    Backslashes would not do: GitHub makes mentions and links of escaped text too.
    """

    def inert(match: re.Match[str]) -> str:
        before, word, after = match.groups()
        starts_a_list = match.start() == 0 and word.isdigit() and after
        if starts_a_list or not _HARMLESS.fullmatch(word):
            word = code(word[1:-1] if re.fullmatch("`[^`]+`", word) else word)
        return before + word + after

    text = _QUOTED_EXCEPTION.sub(r"\1", text)
    return _WORD.sub(inert, shortened(printable(readable(text)), _LONGEST_TEXT).strip())


def session_markdown(session: Session) -> str:
    page = Page(f"pytest-pmu: {counted(len(session.measurements), 'measurement')}")
    page.add(f"Session: {code(origin(session))}")
    page.remarks(session_remarks(session))
    rows = list(_session_rows(session))
    if len(rows) > _OPEN_ROWS:
        page.fold(counted(len(rows), "figure"))
    page.table(("Test", ">Value", "Figure", ">Noise", "Back end"), rows, len(rows), share=0.95)
    if len(rows) > _OPEN_ROWS:
        page.unfold()
    extras = dict.fromkeys(r.name for each in session.measurements for r in each.readings if r.extra)
    if extras:
        page.add(f"Also measured, and in the HTML and JSON reports: {code(', '.join(extras))}")
    return str(page)


def comparison_markdown(outcome: Outcome, root: Path | None = None) -> str:
    comparison, uncompared = outcome.comparison, outcome.accounts.uncompared
    page = Page(f"{_SIGNS[outcome.verdict]} {': '.join(headline(outcome))}")
    page.add("Baseline: {}<br>Now: {}".format(*map(code, origins(outcome))))
    lines = (
        f"- {'**Not compared**' if fails else 'Not compared'}: {code(readable(test))}: "
        + prose(_without_exception_text(comparison, test, cause))
        for test, cause, fails in uncompared[:_OPEN_ROWS]
    )
    page.listing(lines, len(uncompared), share=0.3)
    for title, notes in (("Also fails the run", outcome.objections), ("Warning", outcome.warnings)):
        lines = (f"- {title}: {prose(note.text)}" for note in notes[:_OPEN_ROWS])
        page.listing(lines, len(notes), share=0.2)
    sides, sources, tests = Sides(comparison), Sources(root), compared_tests(outcome)
    explained = {}
    if comparison.new.against:
        findings = shown_findings(outcome)
        page.listing((_finding(each, sides, sources) for each in findings[:_EXPLAINED_TESTS]), len(findings))
    else:
        worse = [test for test in tests if test.status in _EXPLAINED_STATUSES][:_EXPLAINED_TESTS]
        explained = _explain(page, worse, sides, sources)
    for advice in how_to_accept(outcome):
        page.add(advice.sentence)
        page.listing([_block(advice.to_copy)], 1, share=0.3)
    if unmeasured := unmeasured_changes(outcome):
        page.add(prose(unmeasured))
    if causes := [cause for cause in unreached_by_cause(outcome) if cause in MEANINGS]:
        meanings = (f"{each.capitalize()}: the test {MEANINGS[each]}." for each in causes)
        page.add(f"<sub>{' '.join(meanings)}</sub>")
    remarks = comparison_remarks(comparison)
    prominent = [remark for remark in remarks if remark.is_prominent]
    page.listing(map(_remark_line, prominent), len(prominent), share=0.25)
    page.remarks([remark for remark in remarks if not remark.is_prominent])
    rest = (test for test in tests if test.rows and test.test not in explained)
    for status, group in groupby(rest, key=lambda test: test.status):
        _fold(page, list(group), sides, sources, more=status in explained.values())
    return str(page)


def _without_exception_text(comparison: Comparison, test: str, cause: str) -> str:
    """Anyone may read a comment, and an exception may quote a secret that nothing marks as one."""
    for statuses in (comparison.new.statuses, comparison.base.statuses):
        containers = (name for name in statuses if name.endswith(("::", "/")) and test.startswith(name))
        for status in filter(None, map(statuses.get, (test, *containers))):
            if status.brief:
                cause = cause.replace(status.cause, status.brief)
    return cause


def _finding(finding: Finding, sides: Sides, sources: Sources) -> str:
    subject, effect = subject_and_effect(finding)
    lines = [f"**{code(subject) if finding.cause else subject} {effect}**", ""]
    for role, place, source, amounts in details_of(finding):
        parts = (f"- {role} {code(place)}", code(source), code(amounts))
        lines.append("<br>".join(filter(None, parts)))
    if (blamed := culprit_of(finding)) and blamed[1].lines[1:] and finding.fails:
        lines += [
            "- by line",
            *_changed_lines(blamed[1], sources.text_of(blamed[1].frame, sides.new(blamed[0]))),
        ]
    if growth := scaling_test(finding):
        lines += ["", HOW_TO_TELL_GROWTH, "", _block(growth)]
    return "\n".join([*lines, ""])


def _explain(page: Page, tests: Sequence[ComparedTest], sides: Sides, sources: Sources) -> dict[str, str]:
    """Not as a table, which a phone would cut off. Returns the status of each test that had room."""
    explained = {}
    for test in tests:
        if page.add_if_it_fits("\n\n".join(_explanation(test, sides, sources)), share=0.25):
            explained[test.test] = test.status
    if any(_overlaps(test.rows[0]) for test in tests):
        page.add(f"<sub>{OVERLAP}</sub>")
    return explained


def _explanation(test: ComparedTest, sides: Sides, sources: Sources) -> Iterator[str]:
    row, name = test.rows[0], readable(test.test)
    yield f"**{test.status} {plain(format_row_change(row))}** {code(name)}"
    lines = [f"- {_change(test, row, sides)}"]
    if row.verdict == "inconclusive":
        lines.append(f"- It {MEANINGS['inconclusive']}.")
    lines += (f"- {verdict_of(each)}: {_change(test, each, sides)}" for each in test.also_moved)
    if name != test.test:
        lines.append(f"- Its id for pytest: {code(test.test)}")
    yield "\n".join(lines)
    # A figure that has no culprits of its own may have moved with one that has.
    alike = (each for each in test.rows if each.verdict == row.verdict and each.culprits)
    if blamed := next(alike, None):
        yield "\n".join(f"> {line}" for line in _culprit_lines(blamed, row, sides.new(blamed), sources))


def _change(test: ComparedTest, row: Row, sides: Sides) -> str:
    if row.base is None or row.new is None:
        return prose(sentence(row))
    terms = [f"tolerance {plain(row.tolerance)}"] if row.tolerance else []
    terms += [f"noise {plain(format_part(row.noise, row))}"] if row.verdict == "inconclusive" else []
    terms += map(code, sides.marks(row))
    values = f"{figure(row.base, row.unit)} → {figure(row.new, row.unit)}"
    name, meaning = code(test.name_of(row)), meaning_of(row.name)
    if row is test.rows[0]:  # its change is in the line above
        text = f"{name}, {meaning}: {values}" if meaning else f"{name}: {values}"
    else:
        text = f"{name} {plain(format_row_change(row))}, {values}"
    return f"{text} ({'; '.join(terms)})" if terms else text


def _culprit_lines(row: Row, shown: Row, now: Measurement | None, sources: Sources) -> Iterator[str]:
    """Not as a code block, whose lines a phone cuts off."""
    for rank, culprit in enumerate(row.culprits[: 1 + _OTHER_FUNCTIONS]):
        basis, place = basis_of(culprit, shown), place_of(culprit.frame, culprit.lines)
        where = ", ".join(filter(None, map(code, (culprit.frame.function, place))))
        yield f"- {plain(delta_of(culprit))} in {where}" + (f" ({prose(basis)})" if basis else "")
        if rank == 0 and culprit.lines:
            yield from _changed_lines(culprit, sources.text_of(culprit.frame, now))


def _changed_lines(culprit: Culprit, source: dict[int, str]) -> Iterator[str]:
    """The worst few, in the file's order, each under its change."""
    for line in sorted(culprit.lines[:_LINES_SHOWN]):
        text = clipped(source.get(line.number, line.text).strip(), _LONGEST_LINE)
        change = f"  - {plain(format_delta(line.delta, unit_of(culprit.event)))} on line {line.number}"
        yield f"{change}<br>{code(text)}" if text else change


def _overlaps(row: Row) -> bool:
    return len(row.culprits) > 1 or any(len(culprit.lines) > 1 for culprit in row.culprits)


def _fold(page: Page, tests: list[ComparedTest], sides: Sides, sources: Sources, *, more: bool) -> None:
    status = tests[0].status
    detects = sensitivity(test.rows[0] for test in tests) if status in ("unchanged", "inconclusive") else ""
    page.fold(f"{len(tests):,} {'more ' * more}{status}" + (f" ({detects})" if detects else ""))
    if status == "improved":
        explained = _explain(page, tests[:_EXPLAINED_TESTS], sides, sources)
        tests = [test for test in tests if test.test not in explained]
    if tests:
        page.add(NOT_GATED if status == "not gated" else f"Each {MEANINGS[status]}. {DETECTS}")
    page.table(_TEST_HEADS, (_cells(test, sides) for test in tests), len(tests))
    page.unfold()


def _session_rows(session: Session) -> Iterator[Sequence[str]]:
    for measurement in costliest_first(session.measurements):
        for reading in (each for each in measurement.readings if not each.extra):
            value = "not counted" if reading.value is None else figure(reading.value, reading.unit)
            yield (
                code(readable(label(measurement))),
                " ".join([value, *map(code, marks(measurement, reading))]),
                code(reading.name),
                plain(format_noise(reading)),
                code(measurement.backend),
            )


def _cells(test: ComparedTest, sides: Sides) -> Sequence[str]:
    row = test.rows[0]
    others = (f"<br>also {code(test.name_of(r))} {plain(format_row_change(r))}" for r in test.also_moved)
    return (
        code(readable(test.test)),
        plain(format_row_change(row)),
        " ".join([code(test.name_of(row)), *map(code, sides.marks(row)), *others]),
        figure(row.base, row.unit),
        "not counted" if row.new is None and row.reason else figure(row.new, row.unit),
        plain(format_detectable(row)),
        code(row.backend),
    )


def _remark_line(remark: Remark) -> str:
    return f"- {prose(remark.text)}<br>in {code(remark.concerning())}"


def _block(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def figure(value: float | None, unit: str) -> str:
    return plain(format_value(value, unit))


def plain(text: str) -> str:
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
