"""From the outcomes of a test's passes to its measurements."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pytest_pmu.gate.noise import looks_cached
from pytest_pmu.model import Measurement, Note, Profile, Reading
from pytest_pmu.plugin.routing import Route
from pytest_pmu.plugin.runner.job import Outcome, Region, Series
from pytest_pmu.plugin.runner.regions import summarise

_HURRIED = (
    "the time budget cut the warm-up short, so the count is less steady than its noise says. "
    "Measure less work, or record with a larger --pmu-max-time."
)


@dataclass(slots=True)
class Results:
    measurements: list[Measurement] = field(default_factory=list)
    for_bounds: dict[Region, dict[str, Reading]] = field(default_factory=dict)
    """By region: the first run of what runs once with the test, and the steady figures of `pmu(fn)`."""


def gather(test: str, route: Route, outcomes: Sequence[Outcome]) -> Results:
    regions: dict[Region, list[tuple[Series, Outcome]]] = {}
    for outcome in outcomes:
        for series in outcome.series:
            regions.setdefault(series.region, []).append((series, outcome))
    results = Results()
    for region, passes in regions.items():
        _add_region(results, test, route, region, passes)
    return results


def _add_region(
    results: Results, test: str, route: Route, region: Region, passes: list[tuple[Series, Outcome]]
) -> None:
    plan = route.plan
    readings: dict[str, Reading] = {}
    judged: dict[str, Reading] = {}
    for series, _ in passes:
        summary = summarise(series, gauge=plan.repeats.steady)
        for reading in summary:
            incidental = reading.name in route.incidental and not series.own_events
            readings.setdefault(reading.name, reading._replace(incidental=True) if incidental else reading)
        first_measured = series.rounds[0] if series.warmup_given and series.rounds else series.first
        for reading in first_measured.readings if series.per_run else summary:
            judged.setdefault(reading.name, reading)
    if not (plan.names_nothing and passes[0][0].own_events):
        for reading in route.uncounted:
            readings.setdefault(reading.name, reading)
            judged.setdefault(reading.name, reading)
    if len(readings) > 1:
        order = [event.name for group in plan.request.groups for event in group.events]
        readings = {name: readings[name] for name in (*order, *readings) if name in readings}
    for metric in plan.request.metrics:
        readings[metric.name] = metric.reading(readings)
    results.for_bounds[region] = judged
    if len(passes) == 1 and (only := passes[0][0].backend):
        results.measurements.append(_measurement(test, route, only, readings.values(), passes))
        return
    backends = list(dict.fromkeys(series.backend for series, _ in passes if series.backend))
    backends = backends or [next((reading.backend for reading in readings.values()), "perf")]
    for backend in backends:
        # What has no back end of its own here, such as an event that was not counted, goes with the first.
        own = [
            r for r in readings.values() if (r.backend if r.backend in backends else backends[0]) == backend
        ]
        own_passes = [each for each in passes if each[0].backend == backend] or passes
        results.measurements.append(_measurement(test, route, backend, own, own_passes))


def _measurement(
    test: str, route: Route, backend: str, readings: Collection[Reading], passes: list[tuple[Series, Outcome]]
) -> Measurement:
    series, outcome = passes[0]
    notes = [Note("", text) for text in route.notes]
    profiles: dict[str, Profile] = {}
    capture = None
    for each, its_outcome in passes:
        notes += [
            Note("lazy-result" if "returned an iterator" in t else "", t)
            for t in its_outcome.notes + [_HURRIED] * each.hurried
        ]
        for tally in each.rounds or [each.first]:
            notes += tally.notes
        capture = capture or each.capture
        if profile := each.profile or each.cheapest.profile:
            profiles.setdefault(profile.event, profile)
    steady = route.plan.repeats.steady
    return Measurement(
        test=test,
        region=series.region,
        backend=backend,
        readings=tuple(readings),
        conditions=outcome.conditions.get(backend, {}),
        tolerances=route.plan.tolerances,
        warmup=series.warmup,
        cached=bool(series.rounds) and not series.warmup_given and any(map(looks_cached, readings)),
        unpinned=outcome.unpinned if steady else (),
        notes=tuple(dict.fromkeys(notes)),
        profiles=tuple(profiles.values()),
        capture=capture,
    )
