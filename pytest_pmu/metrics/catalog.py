"""The metrics that a test may name, and what it takes to compute them."""

from collections.abc import Callable, Collection, Mapping, Sequence

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.vendor.source import Definition
from pytest_pmu.metrics.binder import Binder
from pytest_pmu.metrics.bound import Bound
from pytest_pmu.metrics.definitions import Definitions, VendorMetrics
from pytest_pmu.metrics.request import EventList, Request

_MAX_CACHED = 1024


class MetricCatalog:
    """The user's formulas, over vendor metrics, over the built-in ones."""

    def __init__(
        self, events: EventCatalog, formulas: Mapping[str, str] = {}, vendor: VendorMetrics | None = None
    ) -> None:
        self.events = events
        self._formulas = dict(formulas)
        self._vendor = vendor or VendorMetrics(events)
        self.definitions = Definitions(events, self._formulas, self._vendor)
        self._requests: dict[tuple[tuple[str, ...], ...], Request] = {}

    def extended(self, formulas: Mapping[str, str]) -> "MetricCatalog":
        return MetricCatalog(self.events, {**self._formulas, **formulas}, self._vendor) if formulas else self

    def binder(
        self, choose: Callable[[str], str], taken: Collection[str] = (), facts: Mapping[str, float] = {}
    ) -> Binder:
        return Binder(self.events, self.definitions, choose, taken, facts)

    def request(
        self, events: Sequence[str] = (), metrics: Sequence[str] = (), bounds: Sequence[str] = ()
    ) -> Request:
        key = (_strings(events, "an event"), _strings(metrics, "a metric"), _strings(bounds, "a bound"))
        if key not in self._requests:
            if len(self._requests) >= _MAX_CACHED:
                self._requests.clear()
            self._requests[key] = self._build(*key)
        return self._requests[key]

    def expand(self, name: str) -> list[Definition]:
        """The metric of this name, or those of the group."""
        definition = self.definitions.find(name)
        if found := [definition] if definition else self.definitions.group(name):
            return found
        advice = did_you_mean(name, self.definitions.names()) or " `pytest-pmu list` shows the known ones."
        if gap := self.events.vendor.gap():
            advice = f" {gap}"
        if any(sign in name for sign in " +*("):
            advice = " A formula needs a name: metrics={'NAME': 'FORMULA'}."
        elif self.binder(str).is_known(name):
            advice = " It is an event: name it in events=."
        raise SpecError(f"unknown metric {name[:80]!r}.{advice}", name, 0, len(name))

    def _build(self, events: Sequence[str], metrics: Sequence[str], bounds: Sequence[str]) -> Request:
        wanted = EventList(self.events, (group for text in events for group in self.events.parse(text)))
        binder = self.binder(wanted.need, wanted.by_name)
        names = [name.strip() for text in metrics for name in self._split(text)]
        named = [binder.metric(definition) for name in names for definition in self.expand(name)]
        limits = [
            Bound(text, binder, lambda name: wanted.by_name[name].unit) for text in dict.fromkeys(bounds)
        ]
        computed = tuple(dict.fromkeys([*named, *(metric for bound in limits for metric in bound.metrics)]))
        together = [
            *wanted.together,
            *(frozenset(each.events) for each in computed if each.definition.constraint != "NO_GROUP_EVENTS"),
            *(frozenset(bound.events) for bound in limits if len(bound.inputs) > 1),
        ]
        return Request(
            wanted.groups(),
            computed,
            tuple(limits),
            tuple(names for names in dict.fromkeys(together) if len(names) > 1),
        )

    def _split(self, text: str) -> list[str]:
        """As `perf stat -M IPC,TopdownL1`."""
        return [text] if "(" in text or self.definitions.own(text) else text.split(",")


def _strings(texts: Sequence[str], what: str) -> tuple[str, ...]:
    texts = (texts,) if isinstance(texts, str) else tuple(texts)
    for text in texts:
        if not isinstance(text, str):
            raise SpecError(f"{what} is given as a string, not as {text!r:.80}.")
    return texts
