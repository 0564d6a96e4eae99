"""Splitting events into runs in which each has a counter all of the time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from pytest_pmu.counters import probe
from pytest_pmu.counters.group import GroupTemplate
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.events.event import EventGroup, Pass

_BREAKPOINTS = ("calls", "breakpoint")
_LIMITED = ("hardware", "uncore", *_BREAKPOINTS)


def plan_passes(groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
    """As few passes as fit, with each set of names in `together` in one pass where possible."""
    return list(_plan(tuple(groups), tuple(together)))


@lru_cache(maxsize=256)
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
    """Whether these groups can be counted at the same time, without multiplexing or disturbing each other."""
    layout = lay_out(groups)
    counted = [event for index, event in enumerate(layout.events) if index not in layout.reasons]
    # A breakpoint's every hit costs microseconds, and refills caches and predictors.
    if any(event.source in _BREAKPOINTS for event in counted) and any(
        event.kind == "varying" for event in counted
    ):
        return False
    by_pmu: dict[tuple[str, tuple[int, ...]], list[GroupTemplate]] = {}
    cores = {template.cpus for template in layout.templates if template.source == "hardware"}
    for template in layout.templates:
        if template.source == "hardware":
            # An event that names no kind of core competes on every kind.
            for cpus in [template.cpus] if template.cpus else (cores - {()} or cores):
                by_pmu.setdefault(("core", cpus), []).append(replace(template, cpus=cpus))
        elif template.source in _LIMITED:
            pmu = "breakpoint" if template.source in _BREAKPOINTS else template.pmu
            by_pmu.setdefault((pmu, ()), []).append(template)
    try:
        return all(len(sharing) == 1 or probe.run(sharing) is not None for sharing in by_pmu.values())
    except OSError:
        return False
