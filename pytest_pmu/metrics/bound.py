"""A limit on what a test may cost, such as `instructions < 2M`."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from pytest_pmu.errors import NotCounted, SpecError
from pytest_pmu.events.event import Event
from pytest_pmu.metrics.dimensions import Power, common_power
from pytest_pmu.metrics.evaluation import Undefined, evaluate
from pytest_pmu.metrics.metric import Metric, counted, events_of, in_formula_units
from pytest_pmu.metrics.parser import has_names, parse_bound
from pytest_pmu.metrics.tokens import Node
from pytest_pmu.model import Reading

if TYPE_CHECKING:
    from pytest_pmu.metrics.binder import Binder

_COMPARE: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_SCALES = {
    "s": (("s", 1.0), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)),
    "B": (("GB", 1e-9), ("MB", 1e-6), ("kB", 1e-3), ("B", 1.0)),
}


class Judgement(NamedTuple):
    status: Literal["held", "broken", "not-counted"]
    message: str


class Bound:
    def __init__(self, text: str, binder: "Binder", chosen: Mapping[str, Event]) -> None:
        """`chosen` holds the events that `binder` picks for names, and grows as it does so."""
        self.text = " ".join(text.split())
        self._written, self._comparisons = parse_bound(text, binder.is_known)
        if not any(map(has_names, self._written)):
            raise SpecError("the bound names no event or metric, so it measures nothing.", text, 0, len(text))
        self._sides = [binder.fold(side) for side in self._written]
        self.inputs = binder.inputs(self._sides)
        self.events = events_of(self.inputs.values())
        self.metrics = tuple(each for each in self.inputs.values() if isinstance(each, Metric))
        units = {
            name: chosen[each].unit
            for name, each in self.inputs.items()
            if isinstance(each, str) and each in chosen
        }
        powers = {name: int(unit == "ns") for name, unit in units.items()}
        self._units = [self._shown_unit(*pair, powers) for pair in pairwise(self._written)]

    def judge(self, readings: Mapping[str, Reading]) -> Judgement:
        try:
            events = counted(self.events, readings)
            values = [evaluate(side, partial(self._value, readings), strict=True) for side in self._sides]
        except (NotCounted, Undefined) as error:
            return self._not_counted(str(error))
        if not events:
            return self._not_counted("it depends on no event on this machine")
        links = range(len(self._comparisons))
        broken = [i for i in links if not _COMPARE[self._comparisons[i]](values[i], values[i + 1])]
        if not broken:
            return Judgement("held", "")
        return Judgement("broken", f"{self.text} does not hold: {self._describe(broken[0], values)}")

    def _not_counted(self, reason: str) -> Judgement:
        return Judgement("not-counted", f"{self.text} cannot be judged: {reason}")

    def _value(self, readings: Mapping[str, Reading], name: Node) -> float:
        meaning = self.inputs[name.text]
        if isinstance(meaning, Metric):
            return meaning.value(readings)
        assert isinstance(meaning, str)  # only a vendor's formula has missing events
        return in_formula_units(readings[meaning].value or 0, readings[meaning].unit)

    def _describe(self, link: int, values: list[float]) -> str:
        figures = _distinct_figures(values[link], values[link + 1], self._units[link])
        actual, limits = [], []
        for side, figure in zip(self._written[link : link + 2], figures, strict=True):
            if has_names(side):
                actual.append(f"{' '.join(side.written.split())} was {figure}")
            else:
                limits.append(figure)
        if not actual:
            return f"{limits[0]} is set against {limits[1]}"
        wanted = "expected" if self._comparisons[link] == "==" else "the limit is"
        return " and ".join(actual) + "".join(f", {wanted} {limit}" for limit in limits)

    def _shown_unit(self, left: Node, right: Node, powers: Mapping[str, Power]) -> str:
        if common_power(left, right, powers) == 1:
            return "s"
        for limit, other in ((left, right), (right, left)):
            if limit.kind == "number" and limit.text == "B":
                return "B"
            if limit.kind == "number" and limit.text == "%":
                self._refuse_percent_of_percent(limit, other)
                return "%"
        return ""

    def _refuse_percent_of_percent(self, limit: Node, other: Node) -> None:
        """Refuse a limit such as 5%, which is 0.05, for a metric that is multiplied by 100 already."""
        metric = self.inputs.get(other.text) if other.kind == "name" else None
        if not isinstance(metric, Metric) or metric.definition.scale != 1:
            return
        if metric.definition.unit.lower().startswith(("%", "percent")):
            problem = f"{metric.name} is in percent already. Write {limit.value * 100:g}, without the sign."
            raise limit.error(problem)


def _distinct_figures(left: float, right: float, unit: str) -> tuple[str, str]:
    """Format two values with as many digits as it takes to tell them apart."""
    factor = 100.0 if unit == "%" else 1.0
    if unit in _SCALES:
        larger, scales = max(abs(left), abs(right)), _SCALES[unit]
        name, factor = next((each for each in scales if larger * each[1] >= 1), scales[-1])
        unit = f" {name}"
    for digits in range(4, 18):
        first, second = (_figure(value * factor, digits) + unit for value in (left, right))
        if first != second or left == right:
            break
    return first, second


def _figure(value: float, digits: int) -> str:
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value:,.{max(digits, min(whole_digits, 20))}g}"
