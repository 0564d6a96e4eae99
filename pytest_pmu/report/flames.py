"""Two profiles as one tree, for a differential flame graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

from pytest_pmu.model import Frame, Profile, Stack
from pytest_pmu.profiles.functions import identity
from pytest_pmu.sessions.slimming import abridged

_BASE, _NEW = 0, 1
# What is under this share of the whole could not be seen, even after a zoom or two.
_SMALLEST_SHARE = 1e-4


@dataclass(slots=True)
class Node:
    frame: Frame
    costs: list[int] = field(default_factory=lambda: [0, 0])
    """With its callees', in the baseline and now."""
    children: dict[tuple[str, ...], "Node"] = field(default_factory=dict)
    shown: bool = False


def flame_nodes(base: Profile | None, new: Profile, limit: int) -> Iterator[tuple[int, Node]]:
    """At most `limit` nodes with their depths, each before its callees. The first stands for the whole."""
    if base and base.abridged:  # stacks match only if both sides were cut down alike
        new = abridged(new, like=base)
    elif base and new.abridged:
        base = abridged(base, like=new)
    sides = [new, base] if base else [new]
    root = Node(Frame("the costliest functions" if any(side.abridged for side in sides) else "all"))
    is_tree = has_callers(sides)
    for side, profile in zip((_NEW, _BASE), sides, strict=False):  # today's first, so that lines are today's
        for stack, cost in profile.costs.items():
            _add(root, stack if is_tree else _under_its_home(stack), side, cost)
    _choose(root, limit, differential=base is not None)
    pending = [(0, root)]
    while pending:
        depth, node = pending.pop()
        yield depth, node
        shown = [child for child in node.children.values() if child.shown]
        pending += [(depth + 1, child) for child in sorted(shown, key=lambda child: child.costs[_NEW])]


def has_callers(profiles: Iterable[Profile]) -> bool:
    return any(len(stack) > 1 for profile in profiles for stack in profile.costs)


def _under_its_home(stack: Stack) -> Stack:
    """Without callers, a graph would be one row of slivers. Libraries and files give it a shape."""
    return (*(Frame(frame.object or frame.file or "unknown", own=frame.own) for frame in stack), *stack)


def _add(node: Node, stack: Stack, side: int, cost: int) -> None:
    node.costs[side] += cost
    for frame in stack:
        function = identity(frame)
        if function not in node.children:
            node.children[function] = Node(frame)
        node = node.children[function]
        node.costs[side] += cost


def _choose(root: Node, limit: int, *, differential: bool) -> None:
    """The nodes that hold the largest share of the cost or of the change, each after its caller."""
    whole = max(*root.costs, 1)
    whole_change = max(abs(root.costs[_NEW] - root.costs[_BASE]), whole / 1000)
    order = count()
    frontier = [(0.0, next(order), root)]
    for _ in range(limit):
        if not frontier:
            return
        node = heappop(frontier)[2]
        node.shown = True
        for child in node.children.values():
            change = abs(child.costs[_NEW] - child.costs[_BASE]) / whole_change if differential else 0
            if (weight := max(max(child.costs) / whole, change)) >= _SMALLEST_SHARE:
                heappush(frontier, (-weight, next(order), child))
