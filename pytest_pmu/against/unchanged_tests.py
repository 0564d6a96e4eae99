"""Whether a test is the same in two versions of its file, by the syntax trees of it and what it uses."""

import ast
import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pytest_pmu.against.digests import digest_of

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# What pytest applies to a test that does not name it.
_IMPLICIT = ("pytest", "setup", "teardown", "setUp", "tearDown")


def defines(file: Path, test: str) -> bool:
    """Whether the file spells out the function of a test id."""
    return _function_in(file, _names_in(test)) is not None


def is_unchanged(old_file: Path, new_file: Path, test: str) -> bool:
    return _is_unchanged(old_file.read_bytes(), new_file.read_bytes(), _names_in(test))


def checksum_without_name(root: Path, test: str) -> str:
    """Equal for a test that has only been renamed or moved. Empty if its file does not spell it out."""
    with suppress(OSError):
        if function := _function_in(root / test.partition("::")[0], _names_in(test)):
            return digest_of(list(map(ast.dump, function.body)), test.partition("[")[2])[:16]
    return ""


def _function_in(file: Path, names: tuple[str, ...]) -> _Definition | None:
    return _find(_parse(file.read_bytes()), names)


def _names_in(test: str) -> tuple[str, ...]:
    return tuple(test.partition("::")[2].partition("[")[0].split("::"))


@lru_cache(maxsize=64)
def _is_unchanged(old_source: bytes, new_source: bytes, names: tuple[str, ...]) -> bool:
    old_test, new_test = (_find(_parse(source), names) for source in (old_source, new_source))
    old, new = (list(_statements(_parse(source), names)) for source in (old_source, new_source))
    if old_test and new_test:
        new = [_without_added_cases(old_test, new_test) if each is new_test else each for each in new]
    return bool(old) and _used_by(old, names) == _used_by(new, names)


@lru_cache(maxsize=8)  # so nothing may change a tree
def _parse(source: bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _WithoutTolerances().visit(ast.parse(source)).body  # type: ignore[no-any-return]
    except (SyntaxError, ValueError):
        return []


class _WithoutTolerances(ast.NodeTransformer):
    """A marker's tolerance does not change what is measured."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not (isinstance(node.func, ast.Attribute) and node.func.attr == "pmu"):
            return self.generic_visit(node)
        node.keywords = [keyword for keyword in node.keywords if keyword.arg != "tolerance"]
        return node if node.args or node.keywords else node.func


def _find(body: Sequence[ast.stmt], names: Sequence[str]) -> _Definition | None:
    found = next((s for s in reversed(body) if isinstance(s, _Definition) and s.name == names[0]), None)
    return _find(found.body, names[1:]) if found and names[1:] else found


def _without_added_cases(old: _Definition, new: _Definition) -> _Definition:
    """Cases that are added at the end of a `parametrize` leave the earlier ones as they were."""
    new = copy.deepcopy(new)
    for before, after in zip(_case_lists(old), _case_lists(new), strict=False):
        del after.elts[len(before.elts) :]
    return new


def _case_lists(test: _Definition) -> Iterator[ast.List | ast.Tuple]:
    for call in test.decorator_list:
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "parametrize":
            values = (*call.args[1:], *(keyword.value for keyword in call.keywords))
            yield from (value for value in values if isinstance(value, ast.List | ast.Tuple))


def _used_by(statements: Sequence[ast.stmt], names: Sequence[str]) -> list[str]:
    """Those that can bear on a test, in their order."""
    wanted, used = {*names}, set[int]()
    while found := [
        index
        for index, statement in enumerate(statements)
        if index not in used and (_always_applies(statement) or wanted & _bears_on(statement))
    ]:
        used.update(found)
        wanted.update(*(_mentioned(statements[index]) for index in found))
    imports = {index for index in used if isinstance(statements[index], ast.Import | ast.ImportFrom)}
    ordered = [ast.dump(statements[index]) for index in sorted(used - imports)]
    return sorted(ast.dump(statements[index]) for index in imports) + ordered


def _statements(body: Sequence[ast.stmt], names: Sequence[str]) -> Iterator[ast.stmt]:
    """One import for each name, and the members of the test's own classes each by itself."""
    for statement in body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names
            )
        elif isinstance(statement, ast.ClassDef) and names[1:] and statement.name == names[0]:
            heading = copy.copy(statement)
            heading.body = []
            yield heading
            yield from _statements(statement.body, names[1:])
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):  # docstring
            yield statement


def _always_applies(statement: ast.stmt) -> bool:
    if isinstance(statement, _Definition):
        is_autouse = any("autouse" in _mentioned(each) for each in statement.decorator_list)
        return is_autouse or statement.name.startswith((*_IMPLICIT, "__"))
    names = _bears_on(statement)
    return isinstance(statement, ast.Expr) or not names.isdisjoint(("*", "pytestmark", "pytest_plugins"))


@lru_cache(maxsize=4096)
def _bears_on(statement: ast.stmt) -> set[str]:
    """The names whose meaning a statement may set or change."""
    if isinstance(statement, _Definition):
        calls = (each for each in statement.decorator_list if isinstance(each, ast.Call))
        aliases = (keyword.value for call in calls for keyword in call.keywords if keyword.arg == "name")
        return {statement.name}.union(*map(_mentioned, aliases))  # as in fixture(name="…")
    if isinstance(statement, ast.Assign):
        return set[str]().union(*map(_mentioned, statement.targets))
    return _mentioned(statement.target if isinstance(statement, ast.AnnAssign) else statement)


def _mentioned(tree: ast.AST) -> set[str]:
    """Arguments and strings count, since they may name fixtures, and attributes, for methods."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.Name(name) | ast.Attribute(_, name) | ast.arg(name) | ast.FunctionDef(name):
                names.add(name)
            case ast.Constant(str(name)) | ast.keyword(str(name)):
                names.add(name)
    return names
