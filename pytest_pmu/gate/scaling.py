"""Whether a count grows with the size of the input no faster than it should."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations

from pytest_pmu.errors import SpecError
from pytest_pmu.model import Number

_GROWTHS: dict[str, Callable[[int], float]] = {
    "1": lambda n: 1,
    "log n": math.log,
    "n": lambda n: n,
    "n log n": lambda n: n * math.log(n),
    "n^2": lambda n: n**2,
    "n^3": lambda n: n**3,
}
# Hash tables and lists grow in steps, so even linear work costs a little more per item at some sizes.
_SLACK = 1.3
# Below this a count is mostly what calibration leaves.
_SMALLEST = {"instructions": 200}


def growth_named(text: object) -> str:
    plain = re.sub(
        r"[\s*()]|^o", "", str(text).lower().replace("**", "^").replace("²", "^2").replace("³", "^3")
    )
    for name in _GROWTHS:
        if name.replace(" ", "") == plain:
            return name
    raise SpecError(f"at_most must be one of {', '.join(map(repr, _GROWTHS))}, not {text!r:.60}.")


def checked_sizes(sizes: Iterable[int]) -> list[int]:
    given = list(sizes)
    if (
        not all(isinstance(size, int) and size >= 2 for size in given)
        or not given
        or max(given) < 2 * min(given)
    ):
        raise SpecError(
            "sizes are whole numbers from 2 up, the largest at least twice the smallest, "
            f"not {given!r:.60}. A wide range tells more, such as [100, 1000, 10000]."
        )
    return sorted(set(given))


def objection(function: str, event: str, counts: Mapping[int, Number], at_most: str) -> str | None:
    """What is wrong with the growth, if anything.

    Every pair of sizes is tried: a fixed cost hides growth among the small ones, and must excuse nothing.
    """
    growth, floor = _GROWTHS[at_most], _SMALLEST.get(event, 1)

    def rise(pair: tuple[int, int]) -> float:
        return counts[pair[1]] / max(counts[pair[0]], floor)

    def allowed(pair: tuple[int, int]) -> float:
        return growth(pair[1]) / growth(pair[0])

    worst = max(combinations(sorted(counts), 2), key=lambda pair: rise(pair) / allowed(pair))
    if rise(worst) <= _SLACK * allowed(worst):
        return None
    small, large = worst
    table = "".join(f"\n  {size:>12,}  {count:>16,}" for size, count in sorted(counts.items()))
    return (
        f"{function} grows faster than {at_most}: from size {small:,} to {large:,} its {event} rose "
        f"{rise(worst):,.1f}×, where {at_most} rises {allowed(worst):,.1f}×. "
        f"That is about n^{math.log(rise(worst)) / math.log(large / small):.1f}."
        f"\n  {'size':>12}  {event:>16}{table}"
    )
