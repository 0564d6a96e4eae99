"""A profile as a table of functions, and the difference between two."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pytest_pmu.profiles.frames import working_frame
from pytest_pmu.stacks import Frame, Profile, Stack

Blame = Callable[[Stack], Frame | None]
"""Picks the frame that a stack's cost is charged to."""
Identity = tuple[str, str, str]

# A sampled change is believed from this many standard deviations of the sample counts.
_DEVIATIONS = 3


class FunctionCost(NamedTuple):
    frame: Frame
    """With the function's costliest line."""
    samples: int = 0
    cost: int = 0


def beyond_sampling_noise(before: int, after: int, samples: int) -> bool:
    """Whether two costs, from `samples` samples in all, differ by more than chance explains."""
    return abs(after - before) >= _DEVIATIONS * (after + before) / math.sqrt(samples or 1)


def by_function(profile: Profile, blame: Blame = working_frame) -> list[FunctionCost]:
    """Each function's cost in a profile, the costliest first."""
    lines: dict[Identity, dict[Frame, int]] = {}
    samples: dict[Identity, int] = {}
    for stack, cost in profile.costs.items():
        if frame := blame(stack):
            key = identity(frame)
            costs = lines.setdefault(key, {})
            costs[frame] = costs.get(frame, 0) + cost
            samples[key] = samples.get(key, 0) + (profile.samples.get(stack, 0) if profile.samples else 0)
    rows = [
        FunctionCost(max(costs, key=costs.__getitem__), samples[key], sum(costs.values()))
        for key, costs in lines.items()
    ]
    return sorted(rows, key=lambda row: (-row.cost, identity(row.frame)))


def paired(
    base: Profile, new: Profile, blame: Blame = working_frame
) -> list[tuple[FunctionCost, FunctionCost]]:
    """Each function before and after, the greatest change first. Where it is absent, its cost is 0."""
    before, after = ({identity(row.frame): row for row in by_function(side, blame)} for side in (base, new))
    _match_other_files(before, after)
    _match_other_files(after, before)
    pairs = [
        (before.get(key, FunctionCost(row.frame)), after.get(key, FunctionCost(row.frame)))
        for key, row in (before | after).items()
    ]
    return sorted(pairs, key=lambda pair: -abs(pair[1].cost - pair[0].cost))


def _match_other_files(rows: dict[Identity, FunctionCost], others: dict[Identity, FunctionCost]) -> None:
    """Give a native function the file that it has in `others`, so that they pair. One side may lack debug
    information, or have a Cython function's C file for its .pyx file."""
    unpaired: dict[tuple[str, str], tuple[list[Identity], list[Identity]]] = {}
    for key in rows.keys() ^ others.keys():
        function, binary, _ = key
        if binary:
            unpaired.setdefault((function, binary), ([], []))[key in others].append(key)
    for ours, theirs in unpaired.values():
        if len(ours) == len(theirs) == 1 and others[theirs[0]].frame.file:
            rows[theirs[0]] = rows.pop(ours[0])._replace(frame=others[theirs[0]].frame)


def identity(frame: Frame) -> Identity:
    """What identifies a function across runs. The line is left out, since any edit above moves it."""
    return frame.function, frame.object, frame.file
