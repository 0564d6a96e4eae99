"""Folded stacks, which flame graph tools read."""

from collections import Counter

from pytest_pmu.stacks import Frame, Profile


def folded(profile: Profile) -> bytes:
    """A line for each stack: its functions from the outermost on, and its cost."""
    costs: Counter[str] = Counter()
    for stack, cost in profile.costs.items():
        costs[";".join(map(_label, stack))] += cost
    return "".join(f"{stack} {cost}\n" for stack, cost in sorted(costs.items())).encode()


def _label(frame: Frame) -> str:
    unnamed = frame.function == "[unknown]" and frame.object
    name = f"[{frame.object.strip('[]')}]" if unnamed else frame.function
    return "".join(char if char.isprintable() else "?" for char in name).replace(";", ":")
