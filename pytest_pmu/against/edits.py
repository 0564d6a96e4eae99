"""What differs between two versions of a Python module, and today's version with probes there."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from types import CodeType
from typing import NamedTuple

from pytest_pmu.workers.probes import COUNTS

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_IN_BLOCKS = ast.stmt | ast.ExceptHandler | ast.match_case


class Function(NamedTuple):
    """One that lies in no other function."""

    name: str
    """Qualified."""
    node: _Function


class _Statement(NamedTuple):
    text: str
    """Its depth and syntax, without the statements within it."""
    node: ast.stmt
    block: list[ast.stmt]


class ModuleEdit:
    """The *outline* of a module is all but the bodies of its functions. It takes effect on import."""

    def __init__(self, before: bytes, after: bytes) -> None:
        """Raises SyntaxError, ValueError or RecursionError."""
        with warnings.catch_warnings(action="ignore"):
            earlier, self._tree, later = map(ast.parse, (before, after, after))
        then, now = _functions_in(earlier), _functions_in(self._tree)
        self.functions = list(now.values())
        self.changed = [
            each for key, each in now.items() if key not in then or _body(then[key]) != _body(each)
        ]
        self._earlier = {
            now[key]: _statements_in(then[key].node) for key in then if now.get(key) in self.changed
        }
        outlines = [_Outline().visit(tree) for tree in (earlier, later)]
        self.outline_differs = ast.dump(outlines[0]) != ast.dump(outlines[1])
        old, new = (dict(_statements(_WithoutRemarks().visit(each).body)) for each in outlines)
        self.only_remarks_differ = old.keys() == new.keys()
        """In the outline: docstrings, annotations or the order."""
        self.names = {name: line for text in new if text not in old for name, line in new[text].items()}
        """Those that an edited statement of the outline binds, each with its line."""

    def users_of_changed_names(self) -> list[Function]:
        """The functions that mention a constant, an import or a function whose definition has changed."""
        return [
            each
            for each in self.functions
            if each not in self.changed and self.names.keys() & {each.node.name, *_mentioned(each.node)}
        ]

    def probe_changed_blocks(self, function: Function, new_probe: Callable[[int], int]) -> None:
        """A probe at the first edit in each block of statements. `new_probe` is given its line."""
        if function not in self._earlier:
            return
        now, firsts = _statements_in(function.node), dict[int, _Statement]()
        old, new = ([each.text for each in side] for side in (self._earlier[function], now))
        for kind, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes():
            if kind == "delete":  # its neighbours are the nearest that can run
                start, end = max(start - 1, 0), end + 1
            for each in now[start:end] if kind != "equal" else ():
                firsts.setdefault(id(each.block), each)
        for _, node, block in firsts.values():
            _insert_probe(new_probe(node.lineno), block, block.index(node))

    def probe_calls(self, function: Function, number: int) -> None:
        """A function within another has the outer one's probe."""
        for node in [each for each in ast.walk(function.node) if isinstance(each, _Function)]:
            _insert_probe(number, node.body, len(_docstring(node)))

    def compiled(self, file: str) -> CodeType:
        with warnings.catch_warnings(action="ignore"):
            return compile(self._tree, file, "exec", dont_inherit=True)


def _insert_probe(number: int, block: list[ast.stmt], at: int) -> None:
    probe = ast.parse(f"{COUNTS}[{number}] += 1").body[0]
    for part in ast.walk(probe):
        ast.copy_location(part, block[min(at, len(block) - 1)])
    block.insert(at, probe)


def _statements_in(parent: ast.AST, depth: int = 0) -> list[_Statement]:
    """In the order of the source, and without docstrings."""
    found = []
    for block in (vars(parent).get(name, []) for name in _BLOCKS):
        for node in block:
            if isinstance(node, ast.stmt) and not _is_constant(node):
                parts = (part for part in ast.iter_child_nodes(node) if not isinstance(part, _IN_BLOCKS))
                found.append(_Statement(f"{depth} {type(node)} {list(map(ast.dump, parts))}", node, block))
            found += _statements_in(node, depth + 1)
    return found


def _is_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _functions_in(tree: ast.Module) -> dict[tuple[str, int], Function]:
    """By name and place among those of that name, as a property has several."""
    found: dict[tuple[str, int], Function] = {}
    seen: Counter[str] = Counter()

    def search(parent: ast.AST, prefix: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, _Function):
                name = prefix + node.name
                seen[name] += 1
                found[name, seen[name]] = Function(name, node)
            elif not isinstance(node, ast.expr):
                search(node, f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix)

    search(tree, "")
    return found


def _docstring(node: _Function | ast.ClassDef | ast.Module) -> list[ast.stmt]:
    return node.body[: ast.get_docstring(node, clean=False) is not None]


def _body(function: Function) -> object:
    """What decides its bytecode: the syntax, and which parts of that share a line."""
    statements = function.node.body[len(_docstring(function.node)) :]
    lines = [vars(each).get("lineno", 0) for statement in statements for each in ast.walk(statement)]
    ranks = {line: rank for rank, line in enumerate(sorted(set(lines)))}
    return list(map(ast.dump, statements)), [ranks[line] for line in lines]


class _Outline(ast.NodeTransformer):
    def visit_FunctionDef(self, node: _Function) -> ast.AST:
        # A generator's body does not start when it is called.
        yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
        node.body = [*_docstring(node), *[ast.Pass()] * yields]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef


class _WithoutRemarks(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if _is_constant(node) else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        vars(node).update({name: None for name in ("annotation", "returns") if name in vars(node)})
        return super().generic_visit(node)


def _statements(body: Sequence[ast.stmt]) -> Iterator[tuple[str, dict[str, int]]]:
    """Each with the names that it binds, and their line. A class is given apart from its members."""
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            members, statement.body = statement.body, []
            yield from ((statement.name + text, names) for text, names in _statements(members))
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                text = f"import {getattr(statement, 'module', '')} {ast.dump(alias)}"
                yield text, {alias.asname or alias.name.partition(".")[0]: alias.lineno}
        else:
            yield ast.dump(statement), dict.fromkeys(_bound(statement), vars(statement).get("lineno", 0))


def _bound(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                yield name
            case ast.ClassDef(name):
                yield name


def _mentioned(function: _Function) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Name(name) | ast.Attribute(_, name):
                yield name
