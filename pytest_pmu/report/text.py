"""Users' text on a terminal: inert, without secrets, and measured in columns."""

from collections.abc import Iterator
from unicodedata import category, east_asian_width

from pytest_pmu.redaction import redacted


def printable(text: str) -> str:
    """Secrets are hidden. Control characters, direction overrides and lone surrogates become escapes."""
    text = redacted(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_char_columns, text))


def shortened(label: str, width: int) -> str:
    """Give up the folders first, then the middle: tests differ in their names and last parameters."""
    if columns(label) <= width:
        return label
    path, separator, name = label.partition("::")
    if separator:
        for tail in (f"…/{path.rpartition('/')[2]}::{name}", f"…::{name}"):
            if columns(tail) <= width:
                return tail
        label = name
        if columns(name) <= width:
            return name
    head = _leading(label, (width - 1) // 2)
    return f"{head}…{_leading(label[::-1], width - 1 - columns(head))[::-1]}"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def wrapped(text: str, width: int, indent: str = "") -> Iterator[str]:
    """Words stay whole, so that an id or a command can be copied."""
    line, *words = text.split(" ")
    line = indent + line
    for word in words:
        if columns(line) + 1 + columns(word) > width:
            yield line
            line = f"{indent}  {word}"
        else:
            line += f" {word}"
    yield line


def _leading(text: str, width: int) -> str:
    for index, char in enumerate(text):
        width -= _char_columns(char)
        if width < 0:
            return text[:index]
    return text


def _char_columns(char: str) -> int:
    if category(char) in ("Mn", "Me"):
        return 0
    return 2 if east_asian_width(char) in "WF" else 1
