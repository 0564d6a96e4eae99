"""Python code of known size for the python back end."""

import dis
from functools import partial

from pytest_pmu.backends.checks import Check, Work, added_by, repeated

_ADDITIONS = 20


def checks() -> list[Check]:
    # Straight-line code runs each of its instructions once, and `dis` says how many it has.
    short, long = (len(list(dis.get_instructions(_sum_of(count)))) for count in (1, 1 + _ADDITIONS))
    return [
        Check("bytecodes", "straight-line code", long - short, added_by(_ADDITIONS, _sum_of)),
        Check("python-calls", "calls of a function", 100, added_by(100, partial(repeated, _sum_of(0)))),
    ]


def _sum_of(additions: int) -> Work:
    """A function compiled from text, because the back end does not count this package's own code."""
    function: Work = eval("lambda a=1: a" + " + a" * additions)
    return function
