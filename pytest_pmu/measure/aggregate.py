"""From the results of a test's passes to its measurements."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pytest_pmu.backends.choice import KERNEL_BACKEND
from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION, COPIES_CONDITION
from pytest_pmu.events.event import Event
from pytest_pmu.events.extras import EXPLICIT_COLLECTION, GC, PEAK, WORK
from pytest_pmu.gate.noise import looks_cached, only_round, over_rounds
from pytest_pmu.measure.derived import collects_explicitly, derived_reading, extra_profiles, peak_memory
from pytest_pmu.measure.extras import as_extra, note_of_absent
from pytest_pmu.measure.job import PassResult, Region, RegionResult
from pytest_pmu.measure.routing import Route
from pytest_pmu.model import Measurement, Note, Profile, Reading, Tally

RECORDED = "recorded"
"""In place of a back end, for the figures of `pmu.record`."""
_OF_EXACT_COUNTS = frozenset({ALLOCATOR_CONDITION, COPIES_CONDITION})
_UNCOUNTED_WORK = Note(
    "uncounted-work",
    "a child process that was started before the region worked in each round, and is not counted. Only "
    "cpu-time, wall-time and peak-rss include it",
)
_Passes = list[tuple[RegionResult, PassResult]]


class Aggregate(NamedTuple):
    measurements: tuple[Measurement, ...]
    for_bounds: Mapping[Region, Mapping[str, Reading]]
    """By region: the first run of what runs once with the test, and the steady figures of `pmu(fn)`."""


def aggregate(test: str, route: Route, results: Sequence[PassResult]) -> Aggregate:
    regions: dict[Region, _Passes] = {}
    for result in results:
        for each in result.regions:
            regions.setdefault(each.region, []).append((each, result))
    measurements: list[Measurement] = []
    for_bounds = {}
    first, last = (
        {
            name: Reading(name, values[run], None, "exact", "", RECORDED)
            for name, values in results[0].recorded.items()
        }
        for run in (0, 1)
    )
    for region, passes in regions.items():
        readings, judged = _readings(route, passes, last)
        for_bounds[region] = judged | first
        measurements += _by_backend(test, route, readings.values(), passes)
    if last:
        for_bounds = for_bounds or {None: first}
        kept = tuple(reading._replace(first=first[name].value) for name, reading in last.items())
        cached = route.plan.repeats.warmup is None and any(each.first and not each.value for each in kept)
        measurements.append(Measurement(test, None, RECORDED, kept, {}, route.plan.tolerances, cached=cached))
    return Aggregate(tuple(measurements), for_bounds)


def summarise(result: RegionResult, *, gauge: bool) -> list[Reading]:
    """One reading for each event of a region's pass."""
    if not (result.rounds or gauge):
        return list(map(only_round, result.first.readings))
    columns: dict[str, list[Reading]] = {reading.name: [] for reading in result.first.readings}
    for tally in result.rounds:
        for reading in tally.readings:
            columns.get(reading.name, []).append(reading)
    return [
        over_rounds(columns[first.name] or [first], first, gauge=gauge) for first in result.first.readings
    ]


def with_derived(derived: Sequence[Event], result: RegionResult, *, gauge: bool) -> list[Reading]:
    """`summarise`, and the figures that come from the other runs."""
    found = {reading.name: reading for reading in summarise(result, gauge=gauge)}
    if (result.collecting or PEAK in found) and (peak := peak_memory(result, found.get(PEAK))):
        found[PEAK] = peak
    able = (event for event in derived if event.symbol in found)
    return [*found.values(), *(derived_reading(event, result, found[event.symbol]) for event in able)]


def deciding_round(result: RegionResult) -> Tally:
    """The round that the first event's figure comes from, and so the one whose profile is kept."""
    if len(result.rounds) < 2 or not result.first.readings:
        return (result.rounds or (result.first,))[-1]
    figure = summarise(result, gauge=False)[0].value or 0
    return min(result.rounds, key=lambda tally: abs((tally.readings[0].value or 0) - figure))


def _derived_in(route: Route) -> list[Event]:
    return list(dict.fromkeys(event for job in route.jobs for event in job.derived))


def _readings(
    route: Route, passes: _Passes, recorded: Mapping[str, Reading]
) -> tuple[dict[str, Reading], dict[str, Reading]]:
    """A region's figures by name: those to keep, and those that its bounds are judged on.

    An exact event that is counted again, by itself, is kept from there. Metrics, and bounds that also name
    other events, take it from the earlier pass, which counted it beside those.
    """
    plan, derived = route.plan, _derived_in(route)
    readings: dict[str, Reading] = {}
    judged: dict[str, Reading] = {}
    recounted: dict[str, Reading] = {}
    for result, its_pass in passes:
        summary = with_derived(derived, result, gauge=plan.repeats.steady)
        again: set[str] = set()
        if _OF_EXACT_COUNTS.intersection(its_pass.conditions.get(result.backend or "", ())):
            again = {reading.name for reading in summary if reading.name in readings}.difference(route.extras)
        recounted.update((reading.name, reading) for reading in summary if reading.name in again)
        for name in again - _bounded_with_others(route, again):
            judged.pop(name, None)
        for reading in summary:
            if reading.name in route.extras:
                if reading.value is not None:
                    readings[reading.name] = as_extra(reading)
                continue
            incidental = reading.name in route.incidental and not result.own_events
            readings.setdefault(reading.name, reading._replace(incidental=True) if incidental else reading)
        first_measured = result.rounds[0] if result.warmup_given and result.rounds else result.first
        for reading in (*first_measured.readings, *summary) if result.per_run else summary:
            judged.setdefault(reading.name, reading)
    if not (plan.names_nothing and passes[0][0].own_events):
        for reading in route.uncounted:
            readings.setdefault(reading.name, reading)
            judged.setdefault(reading.name, reading)
    if len(readings) > 1:
        order = [event.name for group in plan.request.groups for event in group.events]
        readings = {name: readings[name] for name in (*order, *readings) if name in readings}
    for metric in plan.request.metrics:
        readings[metric.name] = metric.reading({**readings, **recorded})
    return readings | recounted, judged


def _bounded_with_others(route: Route, names: set[str]) -> set[str]:
    mixed = (bound for bound in route.plan.request.bounds if not names.issuperset(bound.events))
    return {name for bound in mixed for name in bound.events}


def _by_backend(test: str, route: Route, readings: Collection[Reading], passes: _Passes) -> list[Measurement]:
    names = {reading.name for reading in readings}
    if len(passes) == 1 and (only := passes[0][0].backend):  # the usual case, kept quick
        return [_measurement(test, route, only, readings, passes, names)]
    backends = list(dict.fromkeys(result.backend for result, _ in passes if result.backend))
    backends = backends or [next((reading.backend for reading in readings), KERNEL_BACKEND)]
    measurements = []
    for backend in backends:
        # What has no back end of its own here, such as an event that was not counted, goes with the first.
        own = [r for r in readings if (r.backend if r.backend in backends else backends[0]) == backend]
        own_passes = [each for each in passes if each[0].backend == backend] or passes
        measurements.append(_measurement(test, route, backend, own, own_passes, names))
    return measurements


def _measurement(
    test: str,
    route: Route,
    backend: str,
    readings: Collection[Reading],
    passes: _Passes,
    counted: Collection[str],
) -> Measurement:
    """`counted` are the names of the region's figures on all back ends."""
    notes = [*route.notes]
    profiles: dict[str, Profile] = {}
    conditions: dict[str, str] = {}
    capture = None
    by_name = {reading.name: reading for reading in readings}
    for each, its_pass in passes:
        conditions = {**its_pass.conditions.get(backend, {}), **conditions}
        notes += its_pass.notes + each.notes
        notes += (note for note in each.first.notes if note.code == "own-allocator")  # it maps only once
        runs = each.rounds or (each.first,)
        own = [note for tally in runs for note in tally.notes]
        if route.plan.repeats.steady and sum(note.code == "earlier-child" for note in own) >= len(runs):
            own = [_UNCOUNTED_WORK if note.code == "earlier-child" else note for note in own]
        notes += own
        deciding = deciding_round(each)
        if GC in by_name and collects_explicitly(each):
            notes.append(EXPLICIT_COLLECTION)
        capture = capture or deciding.capture
        for profile in filter(None, (deciding.profile, deciding.native_profile)):
            profiles.setdefault(profile.event, profile)
        if deciding.profile:
            derived = [event for event in _derived_in(route) if {event.name, event.symbol} <= by_name.keys()]
            for profile in extra_profiles(derived, each, deciding, by_name):
                profiles.setdefault(profile.event, profile)
    result, its_pass = passes[0]
    if route.extras and any(
        name.partition(":")[0] in WORK and r.value is not None for name, r in by_name.items()
    ):
        # Where the runs are limited, that some figures need further ones goes without saying.
        needless = () if result.collecting else (GC, "mean(")
        if absent := [name for name in route.extras if name not in counted and not name.startswith(needless)]:
            notes.append(note_of_absent(absent))
    lazy = result.first.imports > 0
    return Measurement(
        test=test,
        region=result.region,
        backend=backend,
        readings=tuple(readings),
        conditions=conditions,
        tolerances=route.plan.tolerances,
        warmup=result.warmup,
        cached=bool(result.rounds)
        and not result.warmup_given
        and any(looks_cached(each, lazy_imports=lazy) for each in readings),
        unpinned=its_pass.unpinned if route.plan.repeats.steady and its_pass.conditions else (),
        notes=tuple(dict.fromkeys(notes)),
        profiles=tuple(profiles.values()),
        capture=capture,
        lazy_imports=lazy,
    )
