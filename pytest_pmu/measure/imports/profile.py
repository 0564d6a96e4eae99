"""A profile whose frames are modules, and whose lines are those of the project's modules."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.model import Frame, Line, Profile, Stack
from pytest_pmu.profiles.frames import python_frame
from pytest_pmu.profiles.lines import with_source

_Place = tuple[Frame, int]


class Imported(NamedTuple):
    """The loading of one module. The first of a list stands for the statement itself."""

    name: str
    file: str
    """Empty if it ran no Python code."""
    parent: int
    """The index of the import during which it happened."""
    callers: Sequence[tuple[str, str, int]]
    """The module, file and line of each frame between the two, innermost first."""
    lines: Mapping[int, int]
    """Bytecodes by line of its body. Finding and reading it is line 0."""


def by_module(imports: Sequence[Imported], package: str, root: Path) -> Profile:
    """A module from outside the project and `package` is charged with the outside modules that it imports."""

    def is_outside(frame: Frame) -> bool:
        return not frame.own and frame.function.partition(".")[0] != package

    stacks: list[Stack] = []
    places: list[tuple[_Place, ...]] = []  # the project's lines that led to each import, innermost last
    costs: Counter[Stack] = Counter()
    own: Counter[_Place] = Counter()
    inclusive: Counter[_Place] = Counter()
    for each in imports:
        stack, above = (stacks[each.parent], places[each.parent]) if stacks else ((), ())
        frame = python_frame(each.name, each.file, 0, root)
        for module, file, line in reversed(each.callers):
            if (caller := python_frame(module, file, 0, root)).own:
                above = (*above, (caller, line))
                stack = stack if stack[-1:] == (caller,) else (*stack, caller)
            elif is_outside(frame) and not is_outside(caller):
                # Lines are kept only for the project's files, so an installed package's goes in the frame.
                frame = frame._replace(file=caller.file, line=line)
        if each.name and not (stack and is_outside(stack[-1]) and is_outside(frame)):
            stack = (*stack, frame)
        stacks.append(stack)
        places.append(above)
        for line, cost in each.lines.items():
            costs[stack or (Frame("<string>"),)] += cost
            leading = (*above, (frame, line)) if frame.own else above
            own.update(dict.fromkeys(leading[-1:], cost))
            inclusive.update(dict.fromkeys(leading, cost))
    lines: defaultdict[Frame, list[Line]] = defaultdict(list)
    for (frame, line), cost in inclusive.items():
        lines[frame].append(Line(line, own[frame, line], cost))
    known = {(f.function, f.file): with_source(found, root / f.file) for f, found in lines.items()}
    return Profile("bytecodes", dict(+costs), lines={key: v for key, v in known.items() if v} or None)
