"""Choosing tests as pytest's -k does, except that a whole id means that test alone."""

import re
from collections.abc import Collection

from pytest_pmu.errors import SpecError
from pytest_pmu.sessions.ids import readable

_TOKEN = re.compile(r"[()]|[^\s()]+")
_OPERATORS = ("and", "or", "not", "(", ")")
_MAX_DEPTH = 50


def select(pattern: str, tests: Collection[str]) -> set[str]:
    """An id may be written as pytest escapes it, or with its letters, as reports show it."""
    if pattern in tests or pattern.isascii():
        return _select(pattern, tests)
    chosen = _select(readable(pattern), set(map(readable, tests)))
    return {test for test in tests if readable(test) in chosen}


def _select(pattern: str, tests: Collection[str]) -> set[str]:
    if pattern in tests:
        return {pattern}
    if not pattern.strip():
        return set(tests)
    if "::" in pattern and (under := _under(pattern, tests)):
        return under
    if "::" in pattern and re.fullmatch(r"[^ \[]*\[[^\[]*\]", pattern):
        return set()  # the id of a test that is not here, whose parameters may read like an expression
    return _Expression(pattern, tests).matches()


def _under(node: str, tests: Collection[str]) -> set[str]:
    """A function's parameters or a class's methods, as when pytest is given the node's id."""
    return {test for test in tests if test == node or test.startswith((f"{node}[", f"{node}::"))}


class _Expression:
    """Words joined by `and`, `or`, `not` and brackets, evaluated to sets of tests as they are parsed."""

    def __init__(self, text: str, tests: Collection[str]) -> None:
        self._text = text
        self._tests = tests
        self._ahead = list(_TOKEN.finditer(text))[::-1]

    def matches(self) -> set[str]:
        found = self._any(0)
        if self._ahead:
            raise self._error("`and` or `or` is expected")
        return found

    def _any(self, depth: int) -> set[str]:
        found = self._all(depth)
        while self._take("or"):
            found |= self._all(depth)
        return found

    def _all(self, depth: int) -> set[str]:
        found = self._one(depth)
        while self._take("and"):
            found &= self._one(depth)
        return found

    def _one(self, depth: int) -> set[str]:
        if depth > _MAX_DEPTH:
            raise self._error(f"there are more than {_MAX_DEPTH} levels")
        if self._take("not"):
            return set(self._tests) - self._one(depth + 1)
        if self._take("("):
            found = self._any(depth + 1)
            if not self._take(")"):
                raise self._error("')' is expected")
            return found
        if not self._ahead or self._ahead[-1][0] in _OPERATORS:
            raise self._error("a part of a test's id is expected")
        return self._word(self._ahead.pop()[0])

    def _word(self, word: str) -> set[str]:
        if "::" not in word:
            return {test for test in self._tests if word.lower() in test.lower()}
        # Its last name must be whole: `a.py::test_parse` never means test_parse_all.
        whole = re.compile(
            re.escape(word) + ("" if word.endswith(("::", "[")) else r"(?:$|\[|::)"), re.IGNORECASE
        )
        return _under(word, self._tests) or set(filter(whole.search, self._tests))

    def _take(self, operator: str) -> bool:
        if self._ahead and self._ahead[-1][0] == operator:
            self._ahead.pop()
            return True
        return False

    def _error(self, problem: str) -> SpecError:
        start, end = self._ahead[-1].span() if self._ahead else (len(self._text), len(self._text))
        return SpecError(
            f"{problem} in the pattern. Give a test's whole id, or words joined by and, or and not.",
            self._text,
            start,
            end - start,
        )
