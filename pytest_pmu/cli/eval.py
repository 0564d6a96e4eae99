"""`pytest-pmu eval`: a formula or a named metric, on given counts."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

from pytest_pmu.cli.other_machine import accept_words_after_options, add_machine_arguments, catalog_for
from pytest_pmu.cli.output import add_output_arguments, emit_as_chosen, note
from pytest_pmu.errors import NotCounted, PmuError, SpecError
from pytest_pmu.events.event import Definition
from pytest_pmu.events.names import identity, is_time, split_modifiers
from pytest_pmu.metrics.binder import Binder, spec_of
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.evaluation import Undefined, evaluate
from pytest_pmu.metrics.metric import Metric
from pytest_pmu.metrics.parser import parse_bound, parse_formula, walk
from pytest_pmu.metrics.tokens import unescape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", help="a formula, a metric or a group of metrics")
    parser.add_argument(
        "counts",
        nargs="*",
        metavar="NAME=VALUE",
        help="an event's count (a time in ns, or with its unit), or a fact such as '#smt_on=1'",
    )
    accept_words_after_options(parser, "counts")
    add_machine_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    calculator = _Calculator(catalog_for(arguments), arguments.counts)
    results = [calculator.result(definition) for definition in calculator.definitions(arguments.expression)]
    for text in calculator.notes(results):
        note(text)
    if len(results) == 1:
        emit_as_chosen(arguments, results[0], [_shown(results[0])])
    else:
        lines = (f"{each['name']} = {_shown(each)}" for each in results)
        emit_as_chosen(arguments, {"value": None, "metrics": results}, lines)
    return 0


class _Calculator:
    def __init__(self, catalog: MetricCatalog, assignments: Sequence[str]) -> None:
        self._definitions = catalog.definitions
        self._counts: dict[str, float] = {}
        facts: dict[str, float] = {}
        for assignment in assignments:
            name, value = _parse_assignment(assignment)
            if name.lower().startswith(("#", "source_count(", "has_event(", "strcmp_cpuid_str(")):
                facts[name.lower()] = value
            elif self._counts.setdefault(identity(spec_of(name)), value) is not value:
                raise SpecError(f"{name} is given twice.", assignment, 0, len(name))
        self._binder = Binder(catalog.definitions, self._choose, self._counts, facts)

    def definitions(self, expression: str) -> list[Definition]:
        name = expression.strip()
        if identity(name) not in self._counts and not _is_arithmetic(name):
            if found := self._definitions.expand(name):
                return found
            # Within a formula an unknown name is NaN, as in perf. On its own it is a mistake.
            is_one_name = parse_formula(expression, self._binder.is_known).kind == "name"
            if is_one_name and not self._binder.is_known(unescape(name)) and not set(name) & set("@/("):
                raise SpecError(self._binder.unknown(name), name, 0, len(name))
        self._refuse_chain(expression)
        return [Definition("", expression)]

    def _refuse_chain(self, expression: str) -> None:
        """Refuse `1 < x < 4`: perf reads it as `(1 < x) < 4`, which is true of every x."""
        try:
            _, comparisons = parse_bound(expression, self._binder.is_known)
        except SpecError:
            return
        if len(comparisons) > 1:
            raise SpecError(
                "a formula has no chains of comparisons, as a bound has. Write (1 < x) & (x < 4).", expression
            )

    def result(self, definition: Definition) -> dict[str, Any]:
        metric = self._binder.metric(definition)
        value = self._value(metric)
        result = {"value": value, "missing": [name for name in metric.events if name not in self._counts]}
        if not definition.name:
            return result
        exceeded = None
        if definition.threshold:
            threshold = definition._replace(name=f"{metric.name}'s threshold", formula=definition.threshold)
            exceeded = self._value(self._binder.metric(threshold))
        return {
            "name": definition.name,
            **result,
            "scale": definition.scale,
            "unit": definition.unit,
            "over_threshold": None if exceeded is None else bool(exceeded),
        }

    def notes(self, results: Sequence[dict[str, Any]]) -> list[str]:
        missing = list(dict.fromkeys(name for result in results for name in result["missing"]))
        notes = [f"no count was given for {', '.join(missing)}. Add NAME=VALUE for each."] if missing else []
        if "name" not in results[0]:  # the user's own formula, where a name may be mistyped
            plain = [name for name in missing[:3] if not set(name) & set("/(")]
            notes += [self._binder.unknown(name) for name in plain if not self._binder.is_known(name)]
        if assumed := [f"{fact}={value:g}" for fact, value in self._binder.assumed.items()]:
            notes.append(f"taking {', '.join(assumed)}. Give NAME=VALUE to change that.")
        return notes

    def _choose(self, spec: str) -> str:
        """The name of the given count for an event. `cpu_core/x/` also takes the count for a plain `x`."""
        base, modifiers = split_modifiers(spec)
        pmu, _, inner = base.rstrip("/").partition("/")
        plain = identity(f"{inner}:{modifiers}" if modifiers else inner)
        is_given_plain = pmu.startswith(("cpu", "armv", "msr")) and plain in self._counts
        return plain if is_given_plain and identity(spec) not in self._counts else identity(spec)

    def _value(self, metric: Metric) -> float | None:
        try:
            value = metric.compute(self._counts)
        except NotCounted as error:
            raise PmuError(f"{error.name or 'the formula'} has no value: {error.reason}.") from None
        return value + 0.0 if math.isfinite(value) else None


def _is_arithmetic(text: str) -> bool:
    """Whether text cannot be a metric's name, so that vendors' metrics need not be loaded."""
    return not text[:1].isalpha() or any(sign in text for sign in "+*(<>&|^%")


def _parse_assignment(assignment: str) -> tuple[str, float]:
    name, equals, text = assignment.rpartition("=")
    if not equals or not name.strip():
        raise SpecError("a count is given as NAME=VALUE, such as cycles=2M.", assignment, 0, len(assignment))
    name, offset = unescape(name.strip()), len(name) + 1
    try:
        tree = parse_formula(text, lambda _: False)
        if any(node.kind in ("name", "literal") for node in walk(tree)):
            raise SpecError("the value must be a number, such as 1500, 2e6, 2M or 20ms.", text, 0, len(text))
        value = evaluate(tree, lambda _: math.nan, strict=False)
    except SpecError as error:
        raise SpecError(error.problem, assignment, offset + error.start, error.length) from None
    except Undefined as undefined:
        raise SpecError(f"{undefined}.", assignment, offset, len(text)) from None
    in_seconds = any(node.kind == "number" and node.text == "s" for node in walk(tree))
    if is_time(name) and not in_seconds:
        if value % 1 > 0:
            note(f"{assignment} is taken as nanoseconds. For seconds, write {assignment}s.")
        value /= 1e9
    return name, value


def _shown(result: dict[str, Any]) -> str:
    if (value := result["value"]) is None:
        return "NaN"
    text = f"{value:.15g}"
    if result.get("scale", 1) != 1:
        text += f" ({value * result['scale']:.6g} {result['unit']})"
    elif result.get("unit"):
        text += f" {result['unit']}"
    return text + (", over its threshold" if result.get("over_threshold") else "")
