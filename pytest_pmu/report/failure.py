"""Why a test failed its gate, and which functions are to blame."""

from collections.abc import Sequence

from pytest_pmu.events.names import unit_of
from pytest_pmu.model import Culprit, Frame, LineChange, Row
from pytest_pmu.report.compared_tests import worst_first
from pytest_pmu.report.figures import format_delta, format_detectable, format_part, format_value, is_huge
from pytest_pmu.report.glossary import PARTS_OF_A_TEST
from pytest_pmu.report.text import clipped, columns, printable

HOW_TO_ACCEPT = "If the change is intended, add this to the message of a commit on this branch:"
_WIDEST_FUNCTION = 40
_WIDEST_SOURCE = 60


def failure_message(rows: Sequence[Row]) -> str:
    """One test's rows, the worst first. Culprits and notes that several rows share are given once."""
    lines = []
    said: set[object] = set()
    for row in worst_first(rows):
        lines.append(sentence(row))
        if (row.region, _places(row)) not in said and row.verdict != "improved":
            lines += [f"  {line}" for line in culprit_lines(row)]
        lines += [f"  note: {note.text}" for note in row.notes if note not in said]
        said.update(row.notes, [(row.region, _places(row))])
    return "\n".join(map(printable, lines))


def _places(row: Row) -> tuple[str, ...]:
    return tuple(place_of(culprit.frame, culprit.lines) for culprit in row.culprits)


def sentence(row: Row) -> str:
    subject = f"{row.name} in {row.region!r}" if row.region else row.name
    if row.line:
        subject = f"{row.name} of {row.line.file}:{row.line.number}"
    if meaning := PARTS_OF_A_TEST.get(row.name.partition("(")[0]):
        subject = f"{row.name}, {meaning},"
    base, new = format_value(row.base, row.unit), format_value(row.new, row.unit)
    if row.verdict == "not-comparable":
        return (
            f"{subject} is not comparable ({row.backend}): {row.reason}. "
            "Record the baseline again, with --pmu-record, or compare with --pmu-against."
        )
    if row.base is None:
        return f"{subject} is not in the baseline: {new} ({row.backend})"
    if row.new is None:
        return f"{subject} was {base} ({row.backend}) and is {row.reason or 'no longer measured'}"
    terms = [f"tolerance {row.tolerance}"] if row.tolerance else []
    if row.noise is not None:
        as_amount = row.base and row.unit and row.noise > 1
        noise = format_value(row.noise * row.base, row.unit) if as_amount else format_part(row.noise, row)
        terms.append(f"noise {noise}")
    motion = "rose" if row.new > row.base else "fell" if row.new < row.base else "moved"
    amount = "from zero" if row.change is None else format_part(row.change, row)
    if is_huge(row.change):
        amount = f"by {amount}"
    text = f"{subject} {motion} {amount}: {base} → {new} ({', '.join([*terms, row.backend])})"
    if row.verdict == "inconclusive":
        return f"{text}; inconclusive, for the smallest detectable change is {format_detectable(row)}"
    return text


def culprit_lines(row: Row) -> list[str]:
    deltas = [delta_of(culprit) for culprit in row.culprits]
    names = [printable(culprit.frame.function) for culprit in row.culprits]
    delta_width = max(map(len, deltas), default=0)
    name_width = max((columns(name) for name in names if columns(name) <= _WIDEST_FUNCTION), default=0)
    lines = []
    for culprit, delta, name in zip(row.culprits, deltas, names, strict=True):
        basis = basis_of(culprit, row)
        padding = " " * (name_width - columns(name))
        place = place_of(culprit.frame, culprit.lines)
        line = f"{delta:>{delta_width}}  {name}{padding}   {place}   {source_of(culprit)}".rstrip()
        lines.append(f"{line}  ({basis})" if basis else line)
    return lines


def delta_of(culprit: Culprit) -> str:
    return format_delta(culprit.delta, unit_of(culprit.event))


def basis_of(culprit: Culprit, row: Row) -> str:
    """How the delta differs from an exact share of the row's own figure."""
    words = [
        "or more" if culprit.at_least else "",
        culprit.event if culprit.event != row.name else "",
        "sampled" if culprit.sampled else "",
    ]
    return ", ".join(filter(None, words))


def place_of(frame: Frame, lines: Sequence[LineChange] = ()) -> str:
    """At the worst of `lines`. A library's source file is rarely at hand, so its object says more."""
    if not frame.file or (frame.object and not frame.own):
        return frame.object
    line = lines[0].number if lines else frame.line
    return f"{frame.file}:{line}" if line else frame.file


def source_of(culprit: Culprit) -> str:
    return clipped(printable(culprit.lines[0].text), _WIDEST_SOURCE) if culprit.lines else ""
