"""The part of the model that says where a cost went.

These are named tuples: frames are hashed by the million, and `capture top` starts without `dataclasses`.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Note(NamedTuple):
    """What a reader must know to trust a figure. Code looks only at `code`, and people read `text`."""

    code: str
    """Lower-case words joined by hyphens, such as "lazy-result". Sessions store it, so it never changes."""
    text: str


class Frame(NamedTuple):
    """A function, Python or native."""

    function: str
    object: str = ""
    """The binary or shared library; empty for Python."""
    file: str = ""
    """Relative to the project's root or to an import root where possible, so that checkouts match."""
    line: int = 0
    own: bool = False
    """It is the project's own code, not a library's or the interpreter's."""
    digest: int = 0
    """A checksum of an own Python function's source, which shows that it was edited. 0 if unknown."""


Stack = tuple[Frame, ...]
"""Outermost caller first."""


class Line(NamedTuple):
    """A line of one of the project's Python functions, and what it cost."""

    number: int
    cost: int
    """With the library and native code that it calls."""
    inclusive: int
    """With all that it calls."""
    checksum: int = 0
    """Of its text without the indentation, by which it is found again after it has moved."""
    text: str = ""
    """Empty in an abridged profile."""


class LineChange(NamedTuple):
    number: int
    delta: int
    text: str = ""


class Profile(NamedTuple):
    """Where one event's cost went. A stack's cost is that of its last frame alone."""

    event: str
    costs: Mapping[Stack, int]
    samples: Mapping[Stack, int] | None = None
    """How many samples stand behind each cost. None when the costs are exact."""
    abridged: bool = False
    """Its stacks were cut down to the frames that culprits are found from."""
    floor: int = 0
    """Functions that cost this much or less may have been left out, to keep a baseline small."""
    lines: Mapping[tuple[str, str], tuple[Line, ...]] | None = None
    """By function and file, in order. None where lines cannot be told apart."""


def sampling_warnings(samples: int, lost: int, throttled: int) -> tuple[Note, ...]:
    """Why samples may not stand for the whole of what was sampled."""
    warnings = (
        (lost, Note("samples-lost", f"{lost:,} samples were lost, and {samples:,} kept")),
        (throttled, Note("throttled", f"the kernel throttled sampling {throttled:,} times")),
    )
    return tuple(note for count, note in warnings if count)
