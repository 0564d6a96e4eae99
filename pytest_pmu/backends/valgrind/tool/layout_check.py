"""Telling the tool this interpreter's layout, as far as it then charges known work to the right place."""

import ctypes
import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.tool import requests
from pytest_pmu.backends.valgrind.tool.layout import Layout, find_layout
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, loop_of
from pytest_pmu.model import Note
from pytest_pmu.unpatched import open, os

Detail = Literal["lines", "functions", "nothing"]
NOTES: dict[Detail, tuple[Note, ...]] = {
    "lines": (),
    "functions": (Note("no-python-lines", "culprits have no lines: they cannot be read from this Python."),),
    "nothing": (
        Note("no-python-stacks", "valgrind cannot read this Python's frames, so culprits have no lines."),
    ),
}

_FILE = "/known wörk.py"
_SOURCE = """\
def outer(work):
    work()
    for _ in générateur(work):
        work(), work()
    λ(work)
    sorted([work], key=λ)

def générateur(work):
    yield work()
    work(), work(), work()


def λ(work):
    return (
        work()
    )
"""
# How often the work is done, by stack of functions and their lines.
_EXPECTED = {
    (("outer", 2),): 1,
    (("outer", 3), ("générateur", 9)): 1,
    (("outer", 4),): 2,
    (("outer", 3), ("générateur", 10)): 3,
    (("outer", 5), ("λ", 15)): 1,
    (("outer", 6), ("λ", 15)): 1,
}
PLACES = len(_EXPECTED)
_TURNS = 200_000
_Stack = tuple[tuple[str, int], ...]


@cache
def describe_python(folder: Path) -> Detail:
    """In a process under the tool: what its profiles will tell of Python code."""
    return checked(find_layout(), folder)


def checked(layout: Layout | None, folder: Path) -> Detail:
    if layout is None:
        return "nothing"
    if places_found(layout, folder) == PLACES:
        return "lines"
    by_function: Counter[_Stack] = Counter()
    for stack, times in _EXPECTED.items():
        by_function[tuple((function, 0) for function, _ in stack)] += times
    if _work_found(layout._replace(lines=False), folder) == by_function:
        return "functions"
    _describe(layout._replace(code_type=0))
    return "nothing"


def places_found(layout: Layout | None, folder: Path) -> int:
    """How many of the `PLACES` with known work are charged as much as they do."""
    found = _work_found(layout, folder) if layout else {}
    return sum(found.get(stack) == times for stack, times in _EXPECTED.items())


def _describe(layout: Layout) -> None:
    words = (ctypes.c_uint64 * len(layout))(*layout)
    client.request(requests.DESCRIBE_PYTHON, ctypes.addressof(words))()


def _work_found(layout: Layout, folder: Path) -> dict[_Stack, int]:
    _describe(layout)
    names: dict[str, Any] = {}
    exec(compile(_SOURCE, _FILE, "exec"), names)
    work = loop_of(_TURNS)
    work()
    exchange = requests.Exchange(requests.BEGIN, requests.END)
    exchange.prepare(requests.PROFILE)
    exchange.begin()
    names["outer"](work)
    exchange.end()
    path = f"{exchange.report(folder)}.profile"
    try:
        with open(path, "rb") as file:
            profile = json.load(file)
        os.unlink(path)
    except (OSError, ValueError):
        return {}
    found: Counter[_Stack] = Counter()
    callers: dict[int, tuple[_Stack, str]] = {}
    for number, caller, called_from, code, _, *costs in profile.get("nodes", ()):
        name, file_name, _ = profile["codes"][code]
        if file_name == _FILE:
            stack = (*callers[caller][0], (callers[caller][1], called_from)) if caller in callers else ()
            callers[number] = stack, name
            for line, cost in zip(costs[::2], costs[1::2], strict=True):
                found[*stack, (name, line)] += cost
    rounded = ((stack, round(cost / (_TURNS * INSTRUCTIONS_PER_TURN))) for stack, cost in found.items())
    return {stack: times for stack, times in rounded if times}
