"""Turns the events, metrics and bounds that a test names into a `Request`."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Definition
from pytest_pmu.metrics.definitions import Definitions
from pytest_pmu.metrics.request import EventList, Request

_PLAIN_NAME = re.compile(r"[A-Za-z_][\w-]{0,99}")
_MISSPELT = 0.8


class MetricCatalog:
    """Every metric that can be named. The user's formulas come first, then vendors', then ours."""

    def __init__(self, events: EventCatalog, formulas: Mapping[str, str] = {}) -> None:
        self.events = events
        self._formulas = dict(formulas)
        self.definitions = Definitions(events, self._formulas)
        self._cached_request = lru_cache(maxsize=1024)(self._build)

    def extended(self, formulas: Mapping[str, str]) -> "MetricCatalog":
        return MetricCatalog(self.events, {**self._formulas, **formulas}) if formulas else self

    def request(
        self,
        events: Sequence[str] = (),
        metrics: Sequence[str] = (),
        bounds: Sequence[str] = (),
        texts: frozenset[str] | None = None,
    ) -> Request:
        """`texts` is as in `may_be_recorded`."""
        key = (_strings(events, "an event"), _strings(metrics, "a metric"), _strings(bounds, "a bound"))
        return self._cached_request(*key, texts)

    def may_be_recorded(self, name: str, texts: frozenset[str] | None) -> bool:
        """Whether to take a name for that of a figure which the test will record, and not for a misspelling.

        `texts` are the strings in the test's own code. They are None if it has no `pmu` fixture.
        """
        if texts is None or not _PLAIN_NAME.fullmatch(name) or self.definitions.is_known(name):
            return False
        known = [each.lower() for each in (*self.events.named.names(), *self.definitions.names())]
        return name in texts or not get_close_matches(name.lower(), known, cutoff=_MISSPELT)

    def _named(self, name: str) -> list[Definition]:
        if found := self.definitions.expand(name):
            return found
        advice = did_you_mean(name, self.definitions.names()) or " `pytest-pmu list` shows the known ones."
        if gap := self.events.vendor.gap:
            advice = f" {gap}"
        if any(sign in name for sign in " +*("):
            advice = " A formula needs a name: metrics={'NAME': 'FORMULA'}."
        elif self.definitions.is_known(name):
            advice = " It is an event: name it in events=."
        raise SpecError(f"unknown metric {name[:80]!r}.{advice}", name, 0, len(name))

    def _build(
        self,
        events: Sequence[str],
        metrics: Sequence[str],
        bounds: Sequence[str],
        texts: frozenset[str] | None,
    ) -> Request:
        wanted = EventList(self.events, (group for text in events for group in self.events.parse(text)))
        if not metrics and not bounds:  # most tests, which need not load the language of formulas
            return wanted.request()
        from pytest_pmu.metrics.binder import Binder
        from pytest_pmu.metrics.bound import Bound

        binder = Binder(self.definitions, wanted.need, wanted.by_name)
        binder.may_be_recorded = lambda name: self.may_be_recorded(name, texts)
        names = [name.strip() for text in metrics for name in self._split(text)]
        named = [binder.metric(definition) for name in names for definition in self._named(name)]
        limits = tuple(Bound(text, binder, wanted.by_name) for text in dict.fromkeys(bounds))
        computed = tuple(dict.fromkeys([*named, *(metric for bound in limits for metric in bound.metrics)]))
        return wanted.request(computed, limits, binder.recorded)

    def _split(self, text: str) -> list[str]:
        """Split a list such as "IPC,TopdownL1", as `perf stat -M` does."""
        return [text] if "(" in text or self.definitions.own(text) else text.split(",")


def _strings(texts: Sequence[str], what: str) -> tuple[str, ...]:
    texts = (texts,) if isinstance(texts, str) else tuple(texts)
    for text in texts:
        if not isinstance(text, str):
            raise SpecError(f"{what} is given as a string, not as {text!r:.80}.")
    return texts
