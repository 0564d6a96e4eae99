"""A table that fits a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_pmu.report.figures import counted
from pytest_pmu.report.text import columns, printable, shortened, wrapped
from pytest_pmu.sessions.ids import readable

Style = Literal["", "bold", "dim", "red", "green", "yellow"]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_GAP = "  "
_NARROWEST_LABEL = 28


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    cells: Sequence[str]
    style: Style = ""
    details: Sequence[str] = ()
    """Shown beneath, as they are."""
    marks: Sequence[str] = ()
    """Shown at the end of the line, or beneath if there is no room."""


@dataclass(frozen=True, slots=True)
class Terminal:
    width: int
    colour: bool

    def paint(self, text: str, style: Style) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and style else text

    def paragraph(self, text: str, style: Style = "", indent: str = "") -> list[str]:
        return [self.paint(line, style) for line in wrapped(printable(readable(text)), self.width, indent)]

    def left_out(self, number: int, noun: str, after: str = "") -> list[str]:
        """The line that says how much a short report does not show. Nothing if it shows all."""
        if not number:
            return []
        return self.paragraph(f"… and {counted(number, f'more {noun}')}{after} (-v shows all)", "dim")

    def table(self, heads: Sequence[str], lines: Sequence[Line], *, whole_labels: bool = False) -> list[str]:
        """A head that starts with ">" is of a column of figures. A column with nothing in it is left out.

        Where the labels cannot be told apart in the room that is left, each gets a line of its own.
        """
        if not lines:
            return []
        head, *body = _aligned(heads[1:], [line.cells for line in lines])
        labels = [printable(readable(line.label)) for line in lines]
        room = self.width - max(map(columns, (head, *body))) - len(_GAP)
        short = {label: shortened(label, max(room, 1)) for label in labels}
        fits = room >= max(map(columns, short))
        stacked = not fits and (
            whole_labels or room < _NARROWEST_LABEL or len({*short.values()}) < len(short)
        )
        width = 0 if stacked else max(map(columns, (heads[0], *short.values())))
        out = [self.paint(_padded("" if stacked else heads[0], width) + _GAP + head, "bold")]
        previous = None
        for line, label, cells in zip(lines, labels, body, strict=True):
            if stacked and label != previous:
                out.append(self.paint(label, line.style))
            shown = "" if stacked or label == previous else short[label]
            out += self._marked(_padded(shown, width) + _GAP + cells, line)
            out += [f"    {printable(detail)}" for detail in line.details]
            previous = label
        return out

    def _marked(self, text: str, line: Line) -> list[str]:
        marks = printable(", ".join(line.marks))
        if not marks:
            return [self.paint(text, line.style)]
        if columns(text + _GAP + marks) <= self.width:
            return [self.paint(text, line.style) + _GAP + self.paint(marks, "yellow")]
        return [self.paint(text, line.style), *self.paragraph(f"↳ {marks}", "yellow", indent="    ")]


def _aligned(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    laid_out = []
    for head, cells in zip(heads, zip(*rows, strict=True), strict=True):
        if any(cells):
            texts = [head.removeprefix(">"), *map(printable, cells)]
            width = max(map(columns, texts))
            laid_out.append([_padded(text, width, right=head.startswith(">")) for text in texts])
    return [_GAP.join(cells).rstrip() for cells in zip(*laid_out, strict=True)]


def _padded(text: str, width: int, *, right: bool = False) -> str:
    padding = " " * (width - columns(text))
    return padding + text if right else text + padding
