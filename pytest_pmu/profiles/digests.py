"""Checksums of the project's Python functions, by which a comparison knows those that were edited."""

import ast
import warnings
import zlib
from functools import cache
from pathlib import Path

from pytest_pmu.events.extras import default_tolerance
from pytest_pmu.profiles.lines import with_source
from pytest_pmu.stacks import Frame, Line, Profile

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


class Digests:
    """Adds checksums to a profile's frames. Comments, layout, docstrings and position do not affect one."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._definitions_in = cache(_definitions_in)
        self._frames: dict[Frame, Frame] = {}

    def added_to(self, profile: Profile) -> Profile:
        if profile.samples is not None:  # a sample's line is not its function's first
            return profile
        costs = {tuple(map(self._with_digest, stack)): cost for stack, cost in profile.costs.items()}
        if default_tolerance(profile.event):  # the profile of the count of work has all lines
            return profile._replace(costs=costs)
        return profile._replace(costs=costs, lines=profile.lines and self._all_lines(profile))

    def _all_lines(self, profile: Profile) -> dict[tuple[str, str], tuple[Line, ...]]:
        """With those that cost nothing, or a comparison would take a line that now runs for a new one."""
        found = {
            function: {line.number: line for line in lines}
            for function, lines in (profile.lines or {}).items()
        }
        for frame in {frame for stack in profile.costs for frame in stack if frame.own and not frame.object}:
            lines, definition = found.get((frame.function, frame.file)), self._definition(frame)
            if lines and definition and definition.body:
                for number in range(definition.body[0].lineno, (definition.end_lineno or 0) + 1):
                    lines.setdefault(number, Line(number, 0, 0))
        return {key: with_source(lines.values(), self._root / key[1]) for key, lines in found.items()}

    def _definition(self, frame: Frame) -> _Definition | None:
        definitions = self._definitions_in(self._root / frame.file)
        return definitions.get((frame.function.rpartition(".")[2], frame.line))

    def _with_digest(self, frame: Frame) -> Frame:
        if not frame.own or frame.object:
            return frame
        if (known := self._frames.get(frame)) is None:
            definition = self._definition(frame)
            known = self._frames[frame] = frame._replace(digest=_digest(definition) if definition else 0)
        return known


def _definitions_in(path: Path) -> dict[tuple[str, int], _Definition]:
    """The functions of a source file, by the name and first line that their code objects have."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[ast.AST] = [ast.parse(path.read_bytes())]
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):  # a template, or generated code
        return {}
    found = {}
    while pending:
        node = pending.pop()
        if isinstance(node, _Definition):
            if ast.get_docstring(node, clean=False) is not None:
                del node.body[0]
            found[node.name, node.decorator_list[0].lineno if node.decorator_list else node.lineno] = node
        pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return found


def _digest(definition: _Definition) -> int:
    try:
        return zlib.crc32(ast.dump(definition).encode(errors="replace"))
    except (RecursionError, ValueError):
        return 0
