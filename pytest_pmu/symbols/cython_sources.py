"""The .pyx lines of the C that Cython generates, from the comments that it puts there."""

import re
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.unpatched import open, os

_Place = tuple[str, int]
_COMMENT = re.compile(r'\s*/\* "(.+)":(\d+)')
_DECLARATION = re.compile(r"\w.*?\b(__pyx_\w+)\(")  # a function's last one is its definition
_SYMBOL = re.compile(r"\w+")


class _Generated(NamedTuple):
    numbers: list[int]
    places: list[_Place | None]
    """What the lines from each of `numbers` on were made from. None outside the generated functions."""
    functions: dict[str, _Place]


def source_of(symbol: str, c_file: Path, line: int) -> _Place | None:
    """The file and line that a line of a generated function was made from. None for Cython's own helpers.

    Code that the compiler inlined from a helper or from another file is given the function's first line.
    """
    try:
        status = os.stat(c_file)  # both sides of --pmu-against have their files at the same paths
        generated = _read(c_file, status.st_ino, status.st_mtime_ns)
    except OSError:
        return None
    name = _SYMBOL.match(symbol)
    if not (first := name and generated.functions.get(name[0])):
        return None
    place = generated.places[bisect_right(generated.numbers, line) - 1]
    file, number = place if place and place[0] == first[0] else first
    return _located(file, c_file), number


@lru_cache(maxsize=32)
def _read(c_file: Path, _inode: int, _modified: int) -> _Generated:
    generated = _Generated([0], [None], {})
    place: _Place | None = None
    with open(c_file, encoding="utf-8", errors="replace") as file:
        for number, text in enumerate(file, 1):
            if comment := _COMMENT.match(text):
                is_file = not comment[1].startswith(("(", "<"))  # such as "(tree fragment)", for pickling
                place = (comment[1], int(comment[2])) if is_file else None
            elif text.startswith("/* #### Code section"):
                place = None
            elif place and (declaration := _DECLARATION.match(text)):
                generated.functions[declaration[1]] = place
            if place != generated.places[-1]:
                generated.numbers.append(number)
                generated.places.append(place)
    return generated


def _located(file: str, c_file: Path) -> str:
    """The name is relative to where Cython ran, which is mostly a folder above the C file."""
    candidates = (os.path.normpath(folder / file) for folder in c_file.parents)
    return next(filter(os.path.isfile, candidates), file)
