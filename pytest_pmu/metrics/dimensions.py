"""Catches a bound that compares a time with a bare number, which would be off by a factor of 1e9."""

from collections.abc import Callable

from pytest_pmu.errors import SpecError
from pytest_pmu.metrics.parser import Node, walk

Power = int | None
"""The power of time in a value: 1 for a time, 0 for a count, -1 for a rate. None where anything fits."""


class Dimensions:
    def __init__(self, source: str, power_of_name: Callable[[str], Power]) -> None:
        self._source = source
        self._power_of_name = power_of_name

    def common(self, left: Node, right: Node) -> Power:
        """The power of two values that are compared or added. Raises SpecError if only one is a time."""
        return self._agree(left, self.of(left), right, self.of(right))

    def of(self, node: Node) -> Power:
        if node.kind == "number":
            return 1 if node.text == "s" else 0 if node.value else None
        if node.kind == "name":
            return self._power_of_name(node.text)
        if node.kind == "negative":
            return self.of(node.operands[0])
        if node.kind == "if":
            self.of(node.operands[0])
        elif node.kind != "binary":
            return -1 if node.text == "#system_tsc_freq" else 0
        left, right = node.operands[-2:]
        first, second = self.of(left), self.of(right)
        if node.text in ("*", "/", "d_ratio"):
            if first is None or second is None:
                return None
            return first + second if node.text == "*" else first - second
        if node.text in ("&", "|", "^"):
            return 0
        power = self._agree(left, first, right, second)
        return 0 if node.text in ("<", ">") else power

    def _agree(self, left: Node, first: Power, right: Node, second: Power) -> Power:
        if first is None or second is None:
            return second if first is None else first
        if first == second:
            return first
        if 1 not in (first, second):
            return None  # a rate, such as instructions per second, goes with a bare number
        time, other = (left, right) if first == 1 else (right, left)
        if any(node.kind == "name" for node in walk(time)):
            fault, problem = other, f"{self._text(time)} is a time, so {self._text(other)} needs a unit"
            remedy = "Write ns, us, ms or s, as in 20ms or 5ns * instructions."
        else:
            fault, problem = time, f"{self._text(time)} is a time, but {self._text(other)} is not"
            remedy = "Remove the unit (a million is 1M), or bound task-clock or duration_time."
        raise SpecError(f"{problem}. {remedy}", self._source, fault.start, fault.end - fault.start)

    def _text(self, node: Node) -> str:
        return self._source[node.start : node.end][:80]
