"""From a test's markers and the run's settings to a plan."""

import dis
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType
from typing import Any, Protocol

from pytest_pmu.backends.choice import CHOICES, default_event
from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.extras import TOLERANCES, checked_names
from pytest_pmu.events.names import identity
from pytest_pmu.gate import evidence
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.measure import values
from pytest_pmu.measure.job import Repeats
from pytest_pmu.measure.settings import Settings
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.request import Request
from pytest_pmu.model import Scope


class Marker(Protocol):
    """One `pytest.mark.pmu(…)`."""

    @property
    def args(self) -> tuple[Any, ...]: ...
    @property
    def kwargs(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """What to measure in a test, and how. Tests with the same markers share one."""

    request: Request
    catalog: MetricCatalog
    formulas: Mapping[str, str]
    """The marker's own."""
    tolerances: tuple[str, ...]
    also: tuple[str, ...]
    """The extra figures, as `pmu_also` names them."""
    to_record: frozenset[str]
    """The names in its markers that are no event's or metric's, and that the test must so record."""
    repeats: Repeats
    scope: Scope
    affinity: tuple[int, ...] | None
    sample: str | bool
    backend: str
    isolate: bool
    names_nothing: bool
    """Its markers name no event, so it counts the run's default."""
    marked: bool
    """False for a test that only --pmu-all measures."""
    evidence: bool
    """It is unmarked, and only serves as evidence about the change since a revision."""
    body: bool
    """Measure the whole body, as the test does not seem to measure regions."""
    uses_counters: bool


def _tolerances(name: str, value: object) -> tuple[str, ...]:
    pairs = value.items() if isinstance(value, Mapping) else [(None, value)]
    settings = []
    for figure, amount in pairs:
        if isinstance(amount, bool) or not isinstance(amount, str | int | float):
            raise SpecError(
                f"{name} is a string such as '2%', or a dict of names to those, not {amount!r:.80}."
            )
        settings.append(str(amount) if figure is None else f"{figure}={amount}")
        parse_tolerance(settings[-1])
    return tuple(settings)


def _metrics(name: str, value: object) -> tuple[tuple[str, ...], dict[str, str]]:
    if isinstance(value, Mapping):
        names, formulas = values.texts(name, list(value)), values.texts(name, list(value.values()))
        return names, dict(zip(names, formulas, strict=True))
    return values.texts(name, value), {}


def _sample(name: str, value: object) -> str | bool:
    if not isinstance(value, str | bool):
        raise SpecError(
            f"{name} is True, False or a spec such as 'cycles/period=100000/', not {value!r:.80}."
        )
    return value


_KEYWORDS: dict[str, Callable[[str, Any], Any]] = {
    "events": values.texts,
    "metrics": _metrics,
    "also": lambda name, value: checked_names(name, values.texts(name, value)),
    "tolerance": _tolerances,
    "rounds": partial(values.whole_number, least=1),
    "warmup": partial(values.whole_number, least=0),
    "threads": values.switch,
    "children": values.switch,
    "affinity": values.cpus,
    "sample": _sample,
    "backend": partial(values.one_of, choices=CHOICES),
    "isolate": values.switch,
}


class Planner:
    def __init__(self, settings: Settings, catalog: MetricCatalog) -> None:
        self._settings = settings
        self._catalog = catalog
        self._plans: dict[object, Plan] = {}

    def plan(
        self, marks: Sequence[Marker], function: Callable[..., object], fixtures: Collection[str]
    ) -> Plan:
        """`marks` are the test's, the closest first. A bad one raises SpecError."""
        counters = "pmu_counters" in fixtures
        body = not counters and not ("pmu" in fixtures and _uses_fixture(function))
        written = repr([(mark.args, mark.kwargs) for mark in marks])
        texts = (
            frozenset(each for each in _texts_in(function) if each in written) if "pmu" in fixtures else None
        )
        key = (written, body, counters, texts)
        if key not in self._plans:
            self._plans[key] = self._build(marks, body, counters, texts)
        return self._plans[key]

    def _build(
        self, marks: Sequence[Marker], body: bool, counters: bool, texts: frozenset[str] | None
    ) -> Plan:
        """`texts` is as in `may_be_recorded`."""
        settings, given = self._settings, _keywords(marks)
        bounds = [bound for mark in reversed(marks) for bound in mark.args]
        metrics, formulas = given.get("metrics", ((), {}))
        events, tolerances = given.get("events", ()), given.get("tolerance", ())
        backend = given.get("backend", settings.backend)
        catalog = self._catalog.extended(formulas)
        request = catalog.request(events, metrics, bounds, texts)
        names_nothing = not request.groups
        # Only `events=` takes the default events out of the gate. A bound or a metric adds to it.
        if names_nothing or (settings.steady and not events and not counters):
            # Last, so that the body finds the others in its first pass.
            events = (
                *(group.spec for group in request.groups),
                *(settings.events or [default_event(backend)]),
            )
            request = catalog.request(events, metrics, bounds, texts)
        # A tolerance names a figure too: were it not measured, it would gate nothing.
        to_record = set(request.recorded)
        for name in _not_in(request, tolerances):
            if catalog.may_be_recorded(name, texts):
                to_record.add(name)
                continue
            is_metric = catalog.definitions.find(name) is not None
            events, metrics = (events, (*metrics, name)) if is_metric else ((*events, name), metrics)
            request, names_nothing = catalog.request(events, metrics, bounds, texts), False
        if affinity := given.get("affinity", settings.affinity):
            _check_affinity(affinity)
        if isinstance(sample := given.get("sample", settings.sample), str):
            catalog.events.parse(sample)
        has_tolerance = any(parse_tolerance(each)[0] is None for each in settings.tolerances)
        is_gated_alone = bool(marks) or settings.record or (has_tolerance and settings.select == "all")
        if is_evidence := bool(settings.against) and not is_gated_alone:
            given, tolerances = _for_evidence(settings), evidence.tolerances_beside(settings.tolerances)
        return Plan(
            request=request,
            catalog=catalog,
            formulas=formulas,
            tolerances=tolerances,
            also=given.get("also", settings.also),
            to_record=frozenset(to_record),
            repeats=Repeats(
                given.get("warmup", settings.warmup),
                given.get("rounds", settings.rounds),
                settings.steady,
                settings.max_time,
            ),
            scope=Scope(given.get("threads", True), given.get("children", True)),
            affinity=affinity,
            sample=sample,
            backend=backend,
            isolate=given.get("isolate", settings.isolate),
            names_nothing=names_nothing,
            marked=bool(marks),
            evidence=is_evidence,
            body=body,
            uses_counters=counters,
        )


def _for_evidence(settings: Settings) -> dict[str, Any]:
    """The marker's keywords. Only a large rise counts, so a few runs and figures will do."""
    return {
        "warmup": 2 if settings.warmup is None else settings.warmup,
        "rounds": settings.rounds or 2,
        "also": evidence.FIGURES if settings.also == tuple(TOLERANCES) else settings.also,
    }


def _keywords(marks: Sequence[Marker]) -> dict[str, Any]:
    """For each keyword, the closest marker's value."""
    given = {}
    for mark in reversed(marks):
        for name, value in mark.kwargs.items():
            if name not in _KEYWORDS:
                advice = did_you_mean(name, _KEYWORDS) or f" It takes bounds and {', '.join(_KEYWORDS)}."
                shown = f"pmu({name}={value!r:.60})"
                raise SpecError(
                    f"the pmu marker has no keyword {name!r}.{advice}", shown, len("pmu("), len(name)
                )
            if value is not None:
                given[name] = _KEYWORDS[name](name, value)
    return given


def _not_in(request: Request, tolerances: tuple[str, ...]) -> list[str]:
    measured = {identity(event.name) for group in request.groups for event in group.events}
    measured |= {identity(event.name) for event in request.derived}
    measured |= {metric.name.lower() for metric in request.metrics}
    names = (name for name, _ in map(parse_tolerance, tolerances) if name)
    return [name for name in names if measured.isdisjoint((identity(name), name.lower()))]


def _check_affinity(cpus: tuple[int, ...]) -> None:
    from pytest_pmu.counters.affinity import pinned_to

    with pinned_to(cpus):
        pass


def _texts_in(function: Callable[..., object]) -> list[str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return [each for each in code.co_consts if isinstance(each, str)] if code else []


def _uses_fixture(function: Callable[..., object]) -> bool:
    """Whether the body touches `pmu`. Its preparations then need not run under a slow back end."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and _reads_pmu(code)


@lru_cache(maxsize=256)
def _reads_pmu(code: CodeType) -> bool:
    pairs = pairwise(dis.get_instructions(code))
    # Recording a figure is no region.
    loads = (each.argval for each, after in pairs if "LOAD_FAST" in each.opname and after.argval != "record")
    names = {name for load in loads for name in (load if isinstance(load, tuple) else (load,))}
    return not {"pmu", "benchmark", "codspeed_benchmark"}.isdisjoint((*names, *code.co_cellvars))
