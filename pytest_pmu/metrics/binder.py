"""Resolves the names in formulas to metrics and events."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events import generic
from pytest_pmu.events.event import Definition
from pytest_pmu.events.named import UnknownEvent
from pytest_pmu.events.names import identity, split_modifiers
from pytest_pmu.events.vendor.cpuid import is_cpu
from pytest_pmu.metrics.definitions import Definitions
from pytest_pmu.metrics.evaluation import fold
from pytest_pmu.metrics.literals import LITERALS, read_literal
from pytest_pmu.metrics.metric import Input, Metric, Missing
from pytest_pmu.metrics.parser import parse_formula, walk
from pytest_pmu.metrics.tokens import Node

MAX_METRIC_DEPTH = 64
_KINDS_OF_CORE = ("cpu_", "armv")


class FaultyMetric(SpecError):
    """A fault whose message already names the metric that it is in."""


def spec_of(name: str) -> str:
    """The event spec for a name in a formula, where `@` stands for `/`."""
    return name if "(" in name else name.replace("@", "/")


class Binder:
    """Turns definitions into metrics that can be computed, by looking up each name in their formulas.

    `choose` takes an event's spec and gives the name that its count will have, or raises SpecError.
    The names in `taken` are always read as events. `facts` replace this machine's answers to
    `#literals` and to functions such as has_event().
    """

    def __init__(
        self,
        definitions: Definitions,
        choose: Callable[[str], str],
        taken: Collection[str] = (),
        facts: Mapping[str, float] = {},
    ) -> None:
        self._events = definitions.events
        self._definitions = definitions
        self._choose = choose
        self._taken = {identity(name) for name in taken}
        self._facts = dict(facts)
        self._bound: dict[Definition, Metric] = {}
        self._path: list[Definition] = []
        self.assumed: dict[str, float] = {}
        """The facts that formulas asked for and that were not given."""
        self.may_be_recorded: Callable[[str], bool] = lambda _: False
        self.recorded: set[str] = set()
        """The unknown names that were taken for figures of the test's own."""

    def is_known(self, name: str) -> bool:
        return self._definitions.is_known(name, self._taken)

    def metric(self, definition: Definition) -> Metric:
        if definition in self._bound:
            return self._bound[definition]
        name = definition.name
        if definition in self._path:
            circle = " → ".join(each.name for each in self._path[self._path.index(definition) :])
            raise SpecError(
                f"the metric {name!r} is circular: {circle} → {name}. Change one of these formulas."
            )
        if len(self._path) >= MAX_METRIC_DEPTH:
            raise SpecError(f"{self._path[0].name!r} is built on over {MAX_METRIC_DEPTH} levels of metrics.")
        self._path.append(definition)
        try:
            self._bound[definition] = self._bind(definition)
        except SpecError as error:
            if not name or error.text != definition.formula or isinstance(error, FaultyMetric):
                raise
            raise FaultyMetric(f"in the metric {name}: {error.problem}", *error.args[1:]) from None
        finally:
            self._path.pop()
        return self._bound[definition]

    def fold(self, tree: Node, within: Definition | None = None) -> Node:
        for node in walk(tree):
            if node.kind == "literal" and node.text not in LITERALS:
                advice = did_you_mean(node.text, LITERALS) or f" The literals are {', '.join(LITERALS)}."
                raise node.error(f"unknown literal {node.text!r}.{advice}")
        return fold(tree, lambda node: self._fact(node, within))

    def inputs(self, trees: Sequence[Node], within: Definition | None = None) -> dict[str, Input]:
        inputs: dict[str, Input] = {}
        for node in (node for tree in trees for node in walk(tree)):
            if node.kind == "name" and node.text not in inputs:
                inputs[node.text] = self._input(node, within)
        return inputs

    def _bind(self, definition: Definition) -> Metric:
        written = parse_formula(definition.formula, None if definition.vendor else self.is_known)
        tree = self.fold(written, definition)
        ruled_out = any(node.text == "has_event" for node in walk(written)) and definition.vendor
        inputs = self.inputs([tree], definition)
        return Metric(definition, tree, inputs, ruled_out)

    def _input(self, node: Node, within: Definition | None) -> Input:
        spec = spec_of(node.text)
        if identity(spec) not in self._taken and (definition := self._definitions.find(node.text, within)):
            return self.metric(definition)
        try:
            return self._choose(self._on_its_core(spec, within))
        except SpecError as error:
            if within and within.vendor:
                cause = error.problem.split(". ")[0].rstrip(".")
                return Missing(f"it needs {spec}, which this machine lacks ({cause})")
            if isinstance(error, UnknownEvent) and self.may_be_recorded(spec):
                self.recorded.add(spec)
                return spec
            if isinstance(error, UnknownEvent):
                raise node.error(self.unknown(split_modifiers(spec)[0])) from None
            if node.source.startswith(error.text, node.start):
                raise SpecError(error.problem, node.source, node.start + error.start, error.length) from None
            raise node.error(error.problem) from None

    def unknown(self, name: str) -> str:
        if name[0] in "0123456789.":
            return (
                f"{name[:80]!r} is neither a number nor an event. Numbers are written 2M, 1.5k, 2_000_000, "
                "2e6 or 5%, and times 20ns, 20us, 20ms or 2s."
            )
        if members := self._definitions.group(name):
            return f"{name!r} is a group of metrics. Name one of them, such as {members[0].name!r}."
        metrics = [definition.name for definition in self._definitions.every()]
        advice = self._events.named.advice(name, [*metrics, *self._taken])
        return f"unknown event or metric {name[:80]!r}.{advice}"

    def _on_its_core(self, spec: str, within: Definition | None) -> str:
        """Limit an event to one kind of core, if it is in a metric for that kind."""
        core = within.pmu if within else ""
        if not core.startswith(_KINDS_OF_CORE) or "/" in spec or identity(spec) in self._taken:
            return spec
        base, modifiers = split_modifiers(spec)
        if known := generic.find(base):
            is_its = known.source == "hardware"
        else:
            is_its = any(base.lower() in pmu.alias_names for pmu in self._events.devices.named(core))
            is_its = is_its or any(alias.pmu == core for alias in self._events.vendor.lookup(base))
            is_its = is_its or base.lower().startswith("topdown-")
        return f"{core}/{base}/{modifiers}" if is_its else spec

    def _fact(self, node: Node, within: Definition | None) -> float:
        argument = node.operands[0].text if node.operands else ""
        key = f"{node.text}({argument})".lower() if argument else node.text
        if key not in self._facts:
            self._facts[key] = self.assumed[key] = self._ask(node.text, argument, within)
        return self._facts[key]

    def _ask(self, question: str, argument: str, within: Definition | None) -> float:
        if question == "strcmp_cpuid_str":
            return float(is_cpu(argument, self._events.vendor.cpuid))
        if not argument:
            return float(read_literal(question, self._events.devices.cores))
        event = None
        with suppress(SpecError):
            event = self._events.parse(self._on_its_core(spec_of(argument), within))[0].events[0]
        if question == "has_event":
            return float(identity(spec_of(argument)) in self._taken or bool(event and not event.unavailable))
        return float(len(event.encodings) if event and event.encodings else 1)  # source_count
