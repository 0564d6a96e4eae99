"""Shifting the heap on purpose.

Repeats in one process share one heap state, so their spread says nothing of what an unrelated import or a
longer path would do to a count. Holding odd blocks between rounds gives each round other addresses.
"""

from functools import cache
from itertools import repeat, starmap
from random import Random

_BLOCKS = 120


@cache
def _sizes(step: int) -> tuple[list[int], int]:
    chance = Random(step).random
    small = [int(2 + 500 * chance() ** 2) for _ in range(_BLOCKS)]
    return [*small, *(int(600 + 20_000 * chance() ** 3) for _ in range(6))], int(1 + 15 * chance())


def shifted(step: int) -> list[object]:
    """Blocks for the caller to hold. The same step gives the same sizes."""
    sizes, smallest = _sizes(step)
    blocks: list[object] = [*map(b"x".__mul__, sizes), *starmap(object, repeat((), smallest))]
    del blocks[::3]  # holes matter as much as blocks
    return blocks
