"""Splitting events into runs in which each has a counter all of the time."""

from collections.abc import Sequence

from pytest_pmu.counters import probe
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.events.event import EventGroup, Pass

_TRAPS = ("calls", "breakpoint")
_LIMITED = ("hardware", "uncore", *_TRAPS)
_MOST_REMEMBERED = 256

_planned: dict[tuple[Pass, tuple[frozenset[str], ...]], list[Pass]] = {}


def plan_passes(groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
    key = (tuple(groups), tuple(together))
    if key not in _planned:
        if len(_planned) >= _MOST_REMEMBERED:
            _planned.clear()
        _planned[key] = _plan(*key)
    return list(_planned[key])


def _plan(groups: Pass, together: Sequence[frozenset[str]]) -> list[Pass]:
    def chosen(indexes: Sequence[int]) -> Pass:
        return tuple(groups[index] for index in sorted(indexes))

    if len(groups) < 2 or _fit(groups):
        return [groups] if groups else []
    clusters = [[index] for index in range(len(groups))]
    for names in together:
        wanted = [c for c in clusters if any(e.name in names for group in chosen(c) for e in group.events)]
        merged = [index for cluster in wanted for index in cluster]
        if len(wanted) > 1 and _fit(chosen(merged)):
            clusters = [cluster for cluster in clusters if cluster not in wanted] + [merged]
    passes: list[list[int]] = []
    # The largest first, which leaves the small ones to fill the gaps.
    for cluster in sorted(clusters, key=lambda c: (-sum(len(group.events) for group in chosen(c)), min(c))):
        for taken in passes:
            if _fit(chosen(taken + cluster)):
                taken += cluster
                break
        else:
            passes.append(cluster)
    return [chosen(taken) for taken in sorted(passes, key=min)]


def _fit(groups: Pass) -> bool:
    """Whether all that can be counted among these groups runs at once, none disturbing another."""
    layout = lay_out(groups)
    counted = [event for index, event in enumerate(layout.events) if index not in layout.reasons]
    # A breakpoint's every hit costs microseconds, and refills caches and predictors.
    if any(event.source in _TRAPS for event in counted) and any(event.kind == "varying" for event in counted):
        return False
    by_pmu: dict[tuple[str, tuple[int, ...]], list[probe.Trial]] = {}
    cores = {blueprint.cpus for blueprint in layout.blueprints if blueprint.source == "hardware"}
    for blueprint in layout.blueprints:
        if blueprint.source == "hardware":
            # An event that names no kind of core competes on every kind.
            for cpus in [blueprint.cpus] if blueprint.cpus else (cores - {()} or cores):
                by_pmu.setdefault(("core", cpus), []).append(probe.Trial(blueprint.members, cpus))
        elif blueprint.source in _LIMITED:
            pmu = "breakpoint" if blueprint.source in _TRAPS else blueprint.pmu
            by_pmu.setdefault((pmu, ()), []).append(blueprint.trial)
    try:
        return all(len(trials) == 1 or probe.run(trials) is not None for trials in by_pmu.values())
    except OSError:
        return False
