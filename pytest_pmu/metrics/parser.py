"""Parses formulas in perf's metric language, and bounds, into trees."""

import re
from collections.abc import Iterator
from typing import Literal

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.metrics.tokens import Known, Node, tokenize

MAX_NESTING = 100
MAX_DEPTH = 400
"""Of the tree, in which each operator of a long sum is a level."""

COMPARISONS = ("<", "<=", ">", ">=", "==")
_PRECEDENCE = {"|": 1, "^": 2, "&": 3, "<": 4, ">": 4, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
_SUM = _PRECEDENCE["+"]
_OF_VALUES = ("min", "max", "d_ratio")
_OF_A_NAME = ("source_count", "has_event", "strcmp_cpuid_str")
_DIGIT_COMMA = re.compile(r"[0-9],[0-9]")
_COMMA_ADVICE = "a number holds no comma. Write a decimal point (0.5), and 2_000_000 or 2M for thousands."
_SPLIT_ADVICE = "Split it into named metrics."
_Chain = tuple[list[Node], list[str]]


def parse_formula(source: str, known: Known | None = None) -> Node:
    parser = _Parser(source, known)
    tree = parser.expression()
    parser.finish()
    return tree


def parse_bound(source: str, known: Known | None = None) -> _Chain:
    """The sides of a bound such as `a < b <= c`, and the comparisons between them."""
    return _Parser(source, known).chain()


def walk(tree: Node) -> Iterator[Node]:
    """Every node, from left to right."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        pending += sorted(node.operands, key=lambda operand: -operand.start)


def has_names(tree: Node) -> bool:
    return any(node.kind == "name" for node in walk(tree))


class _Parser:
    def __init__(self, source: str, known: Known | None) -> None:
        self._tokens = tokenize(source, known)
        self._at = 0
        self._nesting = 0

    def chain(self) -> _Chain:
        # The sides stop at sums: read as one of perf's expressions, `a < 1 & b < 2` would be a < (1 & b) < 2.
        sides, comparisons = [self._binary(_SUM)], []
        while self._sign in COMPARISONS:
            comparisons.append(self._advance().text)
            sides.append(self._binary(_SUM))
        if self._sign in ("&", "|", "^", "if") or self._next.text.lower() in ("and", "or"):
            raise self._next.error(
                f"{self._next.text!r} cannot join the parts of a bound. Give each bound as its own string, "
                "or put that side in parentheses."
            )
        self.finish()
        if not comparisons:
            raise self._next.error(
                "a bound needs a comparison (<, <=, >, >= or ==), as in 'instructions < 2M'."
            )
        return sides, comparisons

    def expression(self) -> Node:
        self._descend()
        tree = self._binary(1)
        if self._sign == "if":
            self._advance()
            condition = self._binary(1)
            self._expect("else")
            tree = self._node("if", "", condition, tree, self.expression())
        self._nesting -= 1
        return tree

    def finish(self) -> None:
        if self._next.kind != "end":
            raise self._unexpected("an operator")

    def _binary(self, loosest: int) -> Node:
        # A stack rather than a call for each level, so that only parentheses use Python's own.
        operands, signs = [self._unary()], list[str]()
        while True:
            precedence = _PRECEDENCE.get(self._sign, 0)
            while signs and _PRECEDENCE[signs[-1]] >= precedence:
                operands[-2:] = [self._node("binary", signs.pop(), *operands[-2:])]
            if precedence < loosest:
                return operands[0]
            signs.append(self._advance().text)
            operands.append(self._unary())

    def _unary(self) -> Node:
        if self._sign not in ("-", "("):
            return self._atom()
        opening = self._advance()
        if opening.text == "(":
            tree = self.expression()
            return tree._replace(start=opening.start, end=self._expect(")").end)
        self._descend()
        tree = self._node("negative", "-", self._unary())
        self._nesting -= 1
        return tree._replace(start=opening.start)

    def _atom(self) -> Node:
        if self._next.kind in ("operator", "end"):
            raise self._unexpected("a number, a name or '('")
        token = self._advance()
        function = token.text.lower()
        if token.kind == "name" and function == "nan":
            return token._replace(kind="number", text="", value=float("nan"))
        if token.kind != "name" or self._sign != "(":
            return token
        if function not in (*_OF_VALUES, *_OF_A_NAME, "calls"):
            advice = did_you_mean(function, (*_OF_VALUES, *_OF_A_NAME, "calls"))
            advice = advice or f" The functions are {', '.join((*_OF_VALUES, *_OF_A_NAME))} and calls."
            raise token.error(f"unknown function {token.text!r}.{advice}")
        self._advance()
        self._descend()
        if function in _OF_VALUES:
            first = self._binary(1)
            self._expect(",")
            tree = self._node("binary", function, first, self._binary(1))
        elif function == "calls":
            raise self._next.error("calls() takes one symbol and a closing ')', as in calls(malloc).")
        elif self._next.kind == "name":
            tree = self._node("query", function, self._atom())
        else:
            raise self._unexpected("a name")
        self._nesting -= 1
        return tree._replace(start=token.start, end=self._expect(")").end)

    def _node(self, kind: Literal["query", "negative", "binary", "if"], text: str, *operands: Node) -> Node:
        if (depth := 1 + max(operand.depth for operand in operands)) > MAX_DEPTH:
            raise self._next.error(f"the formula is over {MAX_DEPTH} operators deep. {_SPLIT_ADVICE}")
        start, end = min(operand.start for operand in operands), max(operand.end for operand in operands)
        return Node(kind, text, start, end, 0.0, self._next.source, operands, depth)

    def _descend(self) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise self._next.error(f"the formula is nested over {MAX_NESTING} deep. {_SPLIT_ADVICE}")

    @property
    def _next(self) -> Node:
        return self._tokens[self._at]

    @property
    def _sign(self) -> str:
        return self._next.text if self._next.kind == "operator" else ""

    def _advance(self) -> Node:
        self._at += 1
        return self._tokens[self._at - 1]

    def _expect(self, sign: str) -> Node:
        if self._sign != sign:
            raise self._unexpected(repr(sign))
        return self._advance()

    def _unexpected(self, wanted: str) -> SpecError:
        token, sign = self._next, self._sign
        previous = self._tokens[self._at - 1] if self._at else token
        after_number = self._at > 0 and previous.kind == "number"
        if sign == "," and after_number and _DIGIT_COMMA.match(token.source, token.start - 1):
            return self._next.error(_COMMA_ADVICE)
        if after_number and token.kind == "number":
            return self._next.error("a number holds no space and one point at most. Write 2_000_000 or 2M.")
        found = repr(token.written[:80]) if token.kind != "end" else "the end"
        problem = f"expected {wanted}, found {found}."
        if sign in ("=", "!="):
            problem += " The comparisons are <, <=, >, >= and ==."
        elif sign in ("<=", ">=", "==") and wanted != "a number, a name or '('":
            problem += f" A formula compares with < and > only; {sign} belongs between the sides of a bound."
        elif sign == "if":
            problem += " An if/else needs parentheses here."
        elif after_number and token.kind == "name":
            problem += (
                " The suffixes are k, M, G, T and %, for times ns, us, ms and s, and for sizes kB, MB and GB."
            )
        return self._next.error(problem)
