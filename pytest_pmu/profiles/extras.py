"""Profiles of the extra figures. Each holds only what the figure adds to the count of work."""

from collections import Counter
from collections.abc import Sequence

from pytest_pmu.events.extras import WORK
from pytest_pmu.stacks import Line, Profile, Stack

_SMALLEST_SHARE = 0.002
_FREE = Line(0, 0, 0)


def without_library_callers(profile: Profile) -> Profile:
    """Keep what culprits are found from: the project's frames, and the last one. Tiny costs go too."""
    costs: Counter[Stack] = Counter()
    for stack, cost in profile.costs.items():
        costs[*(frame for frame in stack[:-1] if frame.own), stack[-1]] += cost
    least = _SMALLEST_SHARE * costs.total()
    kept = Counter({stack: cost for stack, cost in costs.items() if cost > least})
    for stack in costs.keys() - kept.keys():
        if own := tuple(frame for frame in stack if frame.own):
            kept[own] += costs[stack]
    return profile._replace(costs=dict(kept))


def excess(event: str, run: Profile, steady: Profile | None, share: float = 1.0) -> Profile:
    """What a run cost beyond the steady one, times `share`."""
    usual = steady or Profile(event, {})
    costs = {stack: int(share * (cost - usual.costs.get(stack, 0))) for stack, cost in run.costs.items()}
    lines = {}
    for function, its_lines in (run.lines or {}).items():
        earlier = {line.number: line for line in (usual.lines or {}).get(function, ())}
        lines[function] = tuple(_beyond(line, earlier.get(line.number, _FREE), share) for line in its_lines)
    risen = {stack: cost for stack, cost in costs.items() if cost > 0}
    return without_library_callers(Profile(event, risen, lines=lines or None))


def _beyond(line: Line, usual: Line, share: float) -> Line:
    cost, inclusive = line.cost - usual.cost, line.inclusive - usual.inclusive
    return line._replace(cost=max(0, int(share * cost)), inclusive=max(0, int(share * inclusive)))


def completed(event: str, profiles: Sequence[Profile], floor: int) -> Profile:
    """The event's profile, with the functions and lines that ran and cost none of it.

    Those tell a comparison which functions were edited, and where. `floor` is that of an absent profile.
    """
    own = next((each for each in profiles if each.event == event), Profile(event, {}, floor=floor))
    work = next((each for each in profiles if each.event in WORK and each.samples is None), None)
    if work is None:
        return own
    # A line that ran keeps a cost of 1, since an edit that never ran is not blamed.
    lines = {
        function: {line.number: line._replace(cost=0, inclusive=min(line.inclusive, 1)) for line in its_lines}
        for function, its_lines in (work.lines or {}).items()
    }
    for function, its_lines in (own.lines or {}).items():
        known = lines.setdefault(function, {})
        known.update((line.number, line) for line in its_lines if line.inclusive or line.number not in known)
    frames: dict[Stack, int] = {(frame,): 0 for stack in work.costs for frame in stack if frame.digest}
    return own._replace(
        costs={**frames, **own.costs},
        lines={function: tuple(sorted(found.values())) for function, found in lines.items()} or None,
    )
