"""A finding in words, for every form of report."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_pmu.events.extras import PEAK, RETAINED, RSS, WORK
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.gate.findings import culprit_of
from pytest_pmu.model import Finding, Outcome, Row, Verdict
from pytest_pmu.report.failure import place_of, source_of
from pytest_pmu.report.figures import counted, format_part, format_value, is_huge
from pytest_pmu.report.text import clipped, printable
from pytest_pmu.sessions.ids import readable

HOW_TO_TELL_GROWTH = "A new loop or copy is to blame. To tell whether it is quadratic, add a test like this:"
_IF_INPUT = "(if it is a test's input, list it in pmu_against_tests)"
_WIDEST_SOURCE = 60
_MOST_UNMEASURED = 5
_MOST_PASSING = 3
_ENDINGS: dict[Verdict | None, str] = {
    "accepted": ", which is accepted",
    "inconclusive": ", which may be noise",
    "unchanged": ", which passes",
}


class Detail(NamedTuple):
    label: str
    place: str
    source: str
    amounts: str = ""


def subject_and_effect(finding: Finding) -> tuple[str, str]:
    """Only the subject holds users' text."""
    worst, tests = finding.rows[0], len(finding.tests)
    if worst.name.startswith("import("):
        effect = "takes more memory, " if worst.unit == "B" else "has become slower, "
    else:
        effect = f"made {counted(tests, 'test')} {_worse(worst)}, {'at worst ' * (tests > 1)}"
    subject = printable(finding.cause.function) if finding.cause else "The change"
    return subject, f"{effect}by {_size(worst)}{_ENDINGS.get(worst.verdict, '')}"


def title_of(finding: Finding) -> str:
    return " ".join(subject_and_effect(finding))


def _worse(row: Row) -> str:
    figure = part_and_figure(row.name)[1]
    if row.unit == "ns" or row.line or figure.partition(":")[0] in WORK:
        return "slower"
    return "take more memory" if figure in (PEAK, RSS, RETAINED) else "cost more"


def _size(row: Row) -> str:
    if row.change is None:
        return format_value(row.new, row.unit)
    if row.change >= 2 and not (is_huge(row.change) and row.unit):
        return f"a factor of {row.change + 1:,.{int(row.change < 9)}f}"
    return format_part(row.change, row)


def details_of(finding: Finding) -> list[Detail]:
    """Where the cause lies, and where its worst effect is felt."""
    details, worst = [], finding.rows[0]
    if blamed := culprit_of(finding):
        culprit = blamed[1]
        place = place_of(culprit.frame, culprit.lines)
        details.append(
            Detail("cause", place, source_of(culprit) or ("" if finding.cause else culprit.frame.function))
        )
    elif finding.cause:
        details.append(Detail("cause", place_of(finding.cause), ""))
    details += edits_of(finding)
    values = f"{format_value(worst.base, worst.unit)} → {format_value(worst.new, worst.unit)}"
    if line := worst.line:
        amounts = f"{values} {worst.name.removeprefix('line(').removesuffix(')')}"
        details.append(
            Detail("felt at", f"{line.file}:{line.number}", clipped(line.text, _WIDEST_SOURCE), amounts)
        )
    else:
        details.append(Detail("felt at", readable(worst.test), "", f"{values} {worst.name}"))
    return [Detail(*map(printable, each)) for each in details]


def edits_of(finding: Finding) -> list[Detail]:
    edits = (("edited", place_of(each), each.function or _IF_INPUT) for each in finding.edited_names)
    return [Detail(*map(printable, each)) for each in edits]


def finding_lines(finding: Finding) -> list[str]:
    notes = (f"  note: {printable(note.text)}" for note in finding.rows[0].notes)
    return [title_of(finding), *detail_lines(details_of(finding)), *notes]


def detail_lines(details: Sequence[Detail]) -> list[str]:
    width = max((len(each.place) for each in details if each.source), default=0)
    lines = []
    for label, place, source, amounts in details:
        lines.append(
            f"  {label:<9}{'   '.join(filter(None, (place.ljust(width), source, amounts)))}".rstrip()
        )
    return lines


def scaling_test(finding: Finding) -> list[str]:
    """Its lines, if one is called for."""
    if not finding.may_be_quadratic:
        return []
    return [
        "def test_growth(pmu):",
        "    def run(data): ...  # what a caller does with it",
        "    def make(size): ...  # an input of that size",
        '    pmu.scaling(run, setup=make, sizes=[100, 200, 400, 800], at_most="n log n")',
    ]


def shown_findings(outcome: Outcome) -> list[Finding]:
    """Against a revision, reports lead with these. Of those that pass, a few will do."""
    if not outcome.comparison.new.against:
        return []
    passing = [each for each in outcome.findings if each.rows[0].verdict == "unchanged"]
    return [each for each in outcome.findings if each not in passing[_MOST_PASSING:]]


def unmeasured_changes(outcome: Outcome) -> str:
    if not (functions := outcome.comparison.new.unmeasured_changes):
        return ""
    names = ", ".join(f"{each.function} ({each.file}:{each.line})" for each in functions[:_MOST_UNMEASURED])
    more = f" and {len(functions) - _MOST_UNMEASURED:,} more" if functions[_MOST_UNMEASURED:] else ""
    return f"Changed code that no test measured: {names}{more}"
