"""From the pairs of a figure that the two sides gave in turns to one change and its noise."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pytest_pmu.gate.tolerance import Tolerance
from pytest_pmu.model import Number

# Changes are in multiples of the tolerance. One stands if the pairs agree that it is more than `_LEAST`.
_LEAST = 0.5
_PAIRS, _PAIRS_IF_SCATTERED = 9, 15
_CLEAR, _PAIRS_IF_CLEAR = 4, 4
_PAIRS_PER_OUTLIER = 12
# One pair may be off by a tolerance or so, and must not hide a rise just beyond that.
_LEAST_OF_ONE_PAIR = 0.35


class Change(NamedTuple):
    base: int
    new: int
    noise: int
    """At least the difference between them, unless the change stands."""
    is_settled: bool


def over_pairs(pairs: Sequence[tuple[Number, Number]], tolerance: Tolerance) -> Change:
    """Each pair has the baseline's value first. The change is the median of those within the pairs."""
    sizes = sorted((new - base) / max(tolerance.allowance(base), 1) for base, new in pairs)
    size, base = median(sizes), round(median(base for base, _ in pairs))
    allowance = max(tolerance.allowance(base), 1)
    new = max(0, base + round(size * allowance))
    outliers = len(sizes) // _PAIRS_PER_OUTLIER
    least = sizes[outliers] if size > 0 else -sizes[-1 - outliers]
    needed = _PAIRS_IF_SCATTERED if sizes[-1] - sizes[0] > abs(size) else _PAIRS
    has_enough = len(sizes) >= (_PAIRS_IF_CLEAR if least > _CLEAR else needed)
    noise = math.ceil((abs(size) - least + _LEAST) * allowance)
    if has_enough and least > _LEAST:
        return Change(base, new, noise, is_settled=True)
    is_small = abs(size) <= (_LEAST if len(sizes) > 1 else _LEAST_OF_ONE_PAIR)
    return Change(base, new, max(noise, abs(new - base)), is_small)
