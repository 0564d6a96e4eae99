"""Computes a parsed formula, and simplifies the parts that are known before anything is counted."""

import math
import operator
from collections.abc import Callable

from pytest_pmu.metrics.tokens import Node

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "d_ratio": operator.truediv,
    "<": operator.lt,
    ">": operator.gt,
    "&": lambda left, right: bool(left and right),
    "|": lambda left, right: bool(left or right),
    "^": lambda left, right: bool(left) != bool(right),
}


class Undefined(Exception):
    """A formula has no value on these counts."""

    def __init__(self, node: Node, problem: str) -> None:
        super().__init__(f"{' '.join(node.written.split())[:200]} {problem}")


def evaluate(node: Node, value_of: Callable[[Node], float], *, strict: bool) -> float:
    """Compute a formula by perf's rules, which can turn a NaN or a zero denominator into a number.

    If `strict`, either raises `Undefined` instead: a bound must not pass on such a number.
    """
    if node.kind == "if":
        condition, then, otherwise = node.operands
        chosen = then if evaluate(condition, value_of, strict=strict) else otherwise
        return evaluate(chosen, value_of, strict=strict)
    if node.kind == "binary":
        left = evaluate(node.operands[0], value_of, strict=strict)
        value = _apply(node, left, evaluate(node.operands[1], value_of, strict=strict), strict)
    elif node.kind == "negative":
        value = -evaluate(node.operands[0], value_of, strict=strict)
    else:
        value = value_of(node) if node.kind == "name" else node.value
    if strict and not math.isfinite(value):
        known_here = node.kind != "literal"
        raise Undefined(node, "is not a finite number" if known_here else "is not known on this machine")
    return value


def fold(node: Node, fact: Callable[[Node], float]) -> Node:
    """The tree with its `#literals` and queries answered, and without the branches that they rule out.

    The names that remain are those that must be counted.
    """
    if node.kind in ("literal", "query"):
        value = fact(node)
        keeps_its_event = node.text == "source_count"
        return node._replace(value=value) if keeps_its_event or math.isnan(value) else _number(node, value)
    if not node.operands:
        return node
    first = fold(node.operands[0], fact)
    if node.kind == "if" and _is_constant(first):
        return fold(node.operands[1 if first.value else 2], fact)
    operands = [first]
    for operand in node.operands[1:]:
        operands.append(fold(operand, fact))
    node = node._replace(operands=tuple(operands))
    constants = [operand.value for operand in operands if _is_constant(operand)]
    if node.kind == "if":
        return _number(node, constants[0]) if len(constants) == 2 and constants[0] == constants[1] else node
    if (node.text == "&" and not all(constants)) or (node.text == "|" and any(constants)):
        return _number(node, float(node.text == "|"))
    if len(constants) == len(operands):
        try:
            return _number(node, evaluate(node, fact, strict=True))
        except Undefined:
            pass  # perf and bounds differ on what comes of it
    return node


def _is_constant(node: Node) -> bool:
    return node.kind == "number" and math.isfinite(node.value)


def _number(node: Node, value: float) -> Node:
    return Node("number", "", node.start, node.end, value, node.source)


def _apply(node: Node, left: float, right: float, strict: bool) -> float:
    sign = node.text
    if sign in ("/", "d_ratio") and right == 0:
        if strict:
            raise Undefined(node.operands[1], "is 0, and is a denominator")
        return 0.0 if sign == "d_ratio" else math.nan
    if sign in ("min", "max"):  # with a NaN on either side, perf gives the right one
        return min(right, left) if sign == "min" else max(right, left)
    if sign == "%":
        if abs(right) < 1:
            raise Undefined(node.operands[1], "is 0 as a whole number, and follows '%'")
        finite = math.isfinite(left) and math.isfinite(right)
        return math.fmod(math.trunc(left), math.trunc(right)) + 0.0 if finite else math.nan
    if math.isnan(left) or math.isnan(right):
        other = right if math.isnan(left) else left
        if sign == "&" and other == 0:
            return 0.0
        return 1.0 if sign == "|" and other != 0 and not math.isnan(other) else math.nan
    return float(_ARITHMETIC[sign](left, right))
