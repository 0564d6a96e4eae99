"""Catches a bound that compares a time with a bare number, which would be off by a factor of 1e9."""

from collections.abc import Mapping

from pytest_pmu.metrics.parser import has_names
from pytest_pmu.metrics.tokens import Node

Power = int | None
"""The power of time in a value: 1 for a time, 0 for a count, -1 for a rate. None where anything fits."""


def common_power(left: Node, right: Node, powers: Mapping[str, Power]) -> Power:
    """The power of two compared values, given that of each name. Raises SpecError if only one is a time."""
    return _agree(left, _power(left, powers), right, _power(right, powers))


def _power(node: Node, powers: Mapping[str, Power]) -> Power:
    if node.kind == "number":
        return 1 if node.text == "s" else 0 if node.value else None
    if node.kind == "name":
        return powers.get(node.text)
    if node.kind == "negative":
        return _power(node.operands[0], powers)
    if node.kind == "if":
        _power(node.operands[0], powers)
    elif node.kind != "binary":
        return -1 if node.text == "#system_tsc_freq" else 0
    left, right = node.operands[-2:]
    first, second = _power(left, powers), _power(right, powers)
    if node.text in ("*", "/", "d_ratio"):
        if first is None or second is None:
            return None
        return first + second if node.text == "*" else first - second
    if node.text in ("&", "|", "^"):
        return 0
    power = _agree(left, first, right, second)
    return 0 if node.text in ("<", ">") else power


def _agree(left: Node, first: Power, right: Node, second: Power) -> Power:
    if first is None or second is None:
        return second if first is None else first
    if first == second:
        return first
    if 1 not in (first, second):
        return None  # a rate, such as instructions per second, goes with a bare number
    time, other = (left, right) if first == 1 else (right, left)
    is_a_time, written = f"{time.written[:80]} is a time", other.written[:80]
    if has_names(time):
        raise other.error(
            f"{is_a_time}, so {written} needs a unit. "
            "Write ns, us, ms or s, as in 20ms or 5ns * instructions."
        )
    raise time.error(
        f"{is_a_time}, but {written} is not. "
        "Remove the unit (a million is 1M), or bound task-clock or duration_time."
    )
