"""Profiles of the project's own lines, for what watches Python's stack from inside the process."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FrameType

from pytest_pmu.files import is_our_file
from pytest_pmu.profiles.frames import python_frame
from pytest_pmu.profiles.lines import with_source
from pytest_pmu.stacks import Frame, Line, Profile, Stack

Place = tuple[tuple[Frame, int], ...]
"""The project's functions on the stack, outermost first, each with its line."""


class OwnFrames:
    """Called with a running frame, it gives its function, or None if that is not the project's."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._codes: dict[int, tuple[CodeType, Frame | None]] = {}

    def __call__(self, frame: FrameType) -> Frame | None:
        code = frame.f_code
        if id(code) not in self._codes:  # hashing a code object is slow
            found = python_frame(code.co_qualname, code.co_filename, code.co_firstlineno, self._root)
            is_own = found.own and not is_our_file(code.co_filename)
            self._codes[id(code)] = code, found if is_own else None
        return self._codes[id(code)][1]


def profile_of_places(event: str, costs: Mapping[Place, int], root: Path) -> Profile:
    stacks: Counter[Stack] = Counter()
    own: Counter[tuple[Frame, int]] = Counter()
    inclusive: Counter[tuple[Frame, int]] = Counter()
    for place, cost in costs.items():
        stacks[tuple(frame for frame, _ in place)] += cost
        own[place[-1]] += cost
        inclusive.update(dict.fromkeys(place, cost))
    lines = defaultdict(list)
    for (frame, number), cost in inclusive.items():
        lines[frame.function, frame.file].append(Line(number, own[frame, number], cost))
    known = {function: with_source(found, root / function[1]) for function, found in lines.items()}
    return Profile(event, dict(stacks), lines=known)
