"""Checksums of the project's Python functions, by which a comparison knows those that were edited."""

import ast
import warnings
import zlib
from functools import cache
from pathlib import Path

from pytest_pmu.stacks import Frame, Profile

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
        return profile._replace(costs=costs)

    def _with_digest(self, frame: Frame) -> Frame:
        if not frame.own or frame.object:
            return frame
        if (known := self._frames.get(frame)) is None:
            definitions = self._definitions_in(self._root / frame.file)
            definition = definitions.get((frame.function.rpartition(".")[2], frame.line))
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
