"""The figures that come from other runs than the rounds: the first, the later ones, and the collector's."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from pytest_pmu.events.event import Event
from pytest_pmu.events.extras import BLOCKED, COLLECTOR_OFF, GC, PEAK
from pytest_pmu.gate.noise import is_uneven
from pytest_pmu.measure.job import RegionResult
from pytest_pmu.model import Number, Profile, Reading, Tally

# A run has a profile of its own if it cost this share more than the steady one.
_OUTSTANDING = 0.1
# A rise in the collector's work is no regression while it is below this share of the other work.
_NOTICEABLE_COLLECTING = 0.1
_ONE_RUN = (
    "it needs further runs, after a warm-up. Allow repeats, and put the check in the marker, as a bound."
)


def derived_reading(event: Event, result: RegionResult, steady: Reading) -> Reading:
    """`steady` is the figure of the event that it comes from."""
    reading = Reading(event.name, unit=event.unit, backend=steady.backend, encoding=steady.encoding)
    if event.generic == GC and result.first.started_processes:
        return reading._replace(reason="it is known only for the test's own process, and others worked too.")
    runs = {"first": (result.first,), "mean": result.later, GC: (result.collecting,)}[event.generic]
    found = [_reading_in(tally, steady.name) for tally in runs if tally]
    if uncounted := next((each for each in (steady, *found) if each.value is None), None):
        return reading._replace(reason=uncounted.reason)
    if not found:
        return reading._replace(reason=_ONE_RUN)
    values, usual = [each.value or 0 for each in found], steady.value or 0
    # An occasional call falls in one run more or fewer if its turn comes earlier or later.
    later = [_reading_in(tally, steady.name).value or 0 for tally in result.later] or [0]
    spread, noise = max(later) - min(later), max(each.noise or 0 for each in (steady, *found))
    if event.generic == GC:
        value = max(0, values[0] - usual) if result.collecting and result.collecting.collections else 0
        if collects_explicitly(result):  # it then visits all that is imported, and one import may double that
            noise += value
        return reading._replace(value=value, noise=round(_NOTICEABLE_COLLECTING * usual + noise + spread))
    if event.generic == "mean" and steady.kind == "exact":
        noise = max(each.noise or 0 for each in found) + spread / len(values)
    if steady.kind == "exact" and is_uneven(steady.rounds):  # any one run is then a matter of luck
        noise += spread
    raws = [each.raw for each in found if each.raw is not None and steady.name == BLOCKED]
    return reading._replace(value=_mean(values), raw=round(fmean(raws)) if raws else None, noise=round(noise))


def collects_explicitly(result: RegionResult) -> bool:
    """Whether the code calls `gc.collect`, in a region that had a run with the collector on."""
    return bool(result.collecting) and any(run.collections for run in (*result.later, *result.rounds))


def _mean(values: Sequence[Number]) -> Number:
    return round(fmean(values)) if all(isinstance(value, int) for value in values) else fmean(values)


def _reading_in(tally: Tally, name: str) -> Reading:
    absent = Reading(name, reason="this back end counts it only in a run of its own. Name it in events=.")
    return next((each for each in tally.readings if each.name == name), absent)


def peak_memory(result: RegionResult, in_rounds: Reading | None) -> Reading | None:
    """The rounds run with the collector off, so their garbage piles up. The collector's run corrects that."""
    collected = _reading_in(result.collecting, PEAK) if result.collecting else None
    if collected is None or collected.value is None:
        return in_rounds and in_rounds._replace(encoding=COLLECTOR_OFF)
    if in_rounds is None or in_rounds.value is None:
        return collected._replace(raw=None)
    least = min(collected.value, in_rounds.value)
    return in_rounds._replace(value=least, rounds=(), raw=int(in_rounds.value))


def outstanding_runs(result: RegionResult, steady: Tally) -> dict[str, Tally]:
    """Those that cost much more than the deciding round, by the kind of figure that they explain."""
    runs = {"first": result.first, "mean": max(result.later, key=_cost, default=steady)}
    found = {kind: run for kind, run in runs.items() if _cost(run) > (1 + _OUTSTANDING) * _cost(steady)}
    return found | {GC: result.collecting} if result.collecting and result.collecting.collections else found


def _cost(tally: Tally) -> Number:
    return tally.work or 0


def extra_profiles(
    events: Sequence[Event], result: RegionResult, steady: Tally, readings: Mapping[str, Reading]
) -> Iterator[Profile]:
    """The earlier of two profiles with the same event is the one to keep."""
    from pytest_pmu.profiles.extras import excess

    runs = outstanding_runs(result, steady)
    if GC in runs:
        yield from (each for each in runs[GC].extra_profiles if each.event == PEAK)
    yield from steady.extra_profiles
    for event in events:
        run = runs.get(event.generic)
        if not (run and run.profile and readings[event.name].value):
            continue
        if event.symbol.partition(":")[0] == run.profile.event:
            beyond = (readings[event.name].value or 0) - (readings[event.symbol].value or 0)
            share = max(0, beyond) / (_cost(run) - _cost(steady)) if event.generic == "mean" else 1.0
            yield excess(event.name, run.profile, steady.profile, share)
