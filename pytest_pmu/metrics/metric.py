"""A metric whose names are all resolved, and its value on given readings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from statistics import median
from typing import NamedTuple

from pytest_pmu.errors import NotCounted
from pytest_pmu.events.event import Definition
from pytest_pmu.metrics.evaluation import Undefined, evaluate
from pytest_pmu.metrics.tokens import Node
from pytest_pmu.model import Number, Reading


class Missing(NamedTuple):
    """An event that a vendor's formula names and this machine cannot resolve."""

    reason: str
    events: tuple[str, ...] = ()


def in_formula_units(value: Number, unit: str) -> float:
    """A count as a formula uses it: times are in seconds."""
    return value / 1e9 if unit == "ns" else float(value)


def counted(names: Iterable[str], readings: Mapping[str, Reading]) -> list[Reading]:
    """The readings of these events. Raises NotCounted for the first that has no value."""
    for name in names:
        if name not in readings:
            raise NotCounted(name, "it is not among the events of this measurement")
        if readings[name].value is None:
            raise NotCounted(name, readings[name].reason or "the back end gave no reason")
    return [readings[name] for name in names]


class Metric:
    def __init__(
        self, definition: Definition, tree: Node, inputs: "Mapping[str, Input]", ruled_out: bool
    ) -> None:
        self.definition = definition
        self.name = definition.name
        self.formula = definition.formula
        self._tree = tree
        self._inputs = inputs
        self.events = events_of(inputs.values())
        used = [each for each in inputs.values() if isinstance(each, Metric)]
        self._prerequisites: tuple[Metric, ...] = tuple(
            dict.fromkeys(needed for each in used for needed in (*each._prerequisites, each))
        )
        reasons = (each.reason for each in inputs.values() if not isinstance(each, str))
        self.reason: str | None = next(filter(None, reasons), None)
        """Why it can have no value here, whatever is counted."""
        self._ruled_out = ruled_out and not self.events

    def compute(self, counts: Mapping[str, float], *, strict: bool = False) -> float:
        """The value on one round's counts, in formula units. Raises NotCounted where there is none."""
        # Each metric is computed once, those it uses first. A fault matters only if its branch is taken.
        results: dict[Input, float | NotCounted] = {name: counts.get(name, math.nan) for name in self.events}
        for metric in (*self._prerequisites, self):
            try:
                results[metric] = evaluate(metric._tree, partial(metric._value, results), strict=strict)
            except Undefined as undefined:
                results[metric] = NotCounted(metric.name, str(undefined))
            except NotCounted as error:
                results[metric] = error
        return _unwrap(results[self])

    def _value(self, results: "Mapping[Input, float | NotCounted]", name: Node) -> float:
        return _unwrap(results.get(self._inputs[name.text], math.nan))

    def value(self, readings: Mapping[str, Reading]) -> float:
        """The median over the rounds, for a bound. Raises NotCounted, also for a denominator of 0."""
        return _median(self._rounds(readings, strict=True))

    def reading(self, readings: Mapping[str, Reading]) -> Reading:
        present = [readings[name] for name in self.events if name in readings]
        backend = next((each.backend for each in present if each.backend), "")
        rarest = min(present, key=lambda each: each.ratio, default=Reading(""))
        try:
            rounds = self._rounds(readings, strict=False)
        except NotCounted as error:
            reason = error.reason if error.name == self.name else str(error)
            absent = Reading(self.name, reason=reason, kind="metric", backend=backend, encoding=self.formula)
            return absent._replace(enabled=rarest.enabled, running=rarest.running)
        return Reading(
            self.name,
            _median(rounds),
            kind="metric",
            unit=self.definition.unit if self.definition.scale == 1 else "",
            backend=backend,
            enabled=rarest.enabled,
            running=rarest.running,
            encoding=self.formula,
            system_wide=any(each.system_wide for each in present),
            rounds=tuple(rounds) if _have_rounds(present) else (),
            first=self._first(present),
        )

    def _rounds(self, readings: Mapping[str, Reading], strict: bool) -> list[float]:
        if self.reason or self._ruled_out:
            raise NotCounted(self.name, self.reason or "its formula uses none of its events on this machine")
        events = counted(self.events, readings)
        if not _have_rounds(events):
            return [self._finite(events, [each.value or 0 for each in events], strict)]
        return [self._finite(events, row, strict) for row in zip(*(e.rounds for e in events), strict=False)]

    def _first(self, events: Sequence[Reading]) -> float | None:
        firsts = [each.first for each in events if each.first is not None]
        try:
            return self._finite(events, firsts, False) if events and len(firsts) == len(events) else None
        except NotCounted:
            return None

    def _finite(self, events: Sequence[Reading], row: Sequence[Number], strict: bool) -> float:
        counts = {
            name: in_formula_units(value, event.unit)
            for name, event, value in zip(self.events, events, row, strict=True)
        }
        value = self.compute(counts, strict=strict)
        # Where perf's rules give no number, the strict ones raise with the cause.
        return value if math.isfinite(value) else self.compute(counts, strict=True)


Input = str | Metric | Missing
"""What a name in a formula stands for. A string is an event's name."""


def events_of(inputs: Iterable[Input]) -> tuple[str, ...]:
    events = ((each,) if isinstance(each, str) else each.events for each in inputs)
    return tuple(dict.fromkeys(chain.from_iterable(events)))


def _have_rounds(events: Sequence[Reading]) -> bool:
    return bool(events) and all(each.rounds for each in events)


def _unwrap(result: float | NotCounted) -> float:
    if isinstance(result, NotCounted):
        raise result
    return result


def _median(values: Sequence[float]) -> float:
    return 2 * median(value / 2 for value in values)  # halved, so that the middle two cannot overflow
