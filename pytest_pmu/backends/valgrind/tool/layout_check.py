"""Telling the tool this interpreter's layout, as far as it then charges known work to the right place."""

import ctypes
import json
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from operator import call
from pathlib import Path
from typing import Any, Literal

from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.tool import requests
from pytest_pmu.backends.valgrind.tool.layout import Layout, find_layout
from pytest_pmu.counters import tasks
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, loop_of
from pytest_pmu.model import Note
from pytest_pmu.unpatched import NativeThread, gc, open, os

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
    list(map(call, twice(work)))
    list(map(hasattr, [Bare()] * 2, map(str, map(call, [work] * 2))))

def générateur(work):
    yield work()
    work(), work(), work()


def λ(work):
    return (
        work()
    )

def twice(work):
    yield work
    yield work

class Bare:
    def __getattr__(self, name):
        raise AttributeError
"""
# How often the work is done, by stack of functions and their lines.
_EXPECTED = {
    (("outer", 2),): 1,
    (("outer", 3), ("générateur", 11)): 1,
    (("outer", 4),): 2,
    (("outer", 3), ("générateur", 12)): 3,
    (("outer", 5), ("λ", 17)): 1,
    (("outer", 6), ("λ", 17)): 1,
    # Native code does these between its calls of Python code that yields or raises.
    (("outer", 7),): 2,
    (("outer", 8),): 2,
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
    if all(found == _by_function(_EXPECTED) for found in _work_found(layout._replace(lines=False), folder)):
        return "functions"
    _describe(layout._replace(code_type=0))
    return "nothing"


def places_found(layout: Layout | None, folder: Path) -> int:
    """How many of the `PLACES` with known work are charged as much as they do, here and in a new thread."""
    if layout is None:
        return 0
    here, in_thread = _work_found(layout, folder)
    # Without the GIL, a thread runs its own copy of the bytecode, and rightly has no lines.
    if in_thread == _by_function(_EXPECTED):
        in_thread = here
    return sum(here.get(stack) == in_thread.get(stack) == times for stack, times in _EXPECTED.items())


def _by_function(work: Mapping[_Stack, int]) -> Counter[_Stack]:
    merged: Counter[_Stack] = Counter()
    for stack, times in work.items():
        merged[tuple((function, 0) for function, _ in stack)] += times
    return merged


def _describe(layout: Layout) -> None:
    words = (ctypes.c_uint64 * len(layout))(*layout)
    client.request(requests.DESCRIBE_PYTHON, ctypes.addressof(words))()


def _work_found(layout: Layout, folder: Path) -> tuple[dict[_Stack, int], dict[_Stack, int]]:
    """When it is done by this thread, and by a new one."""
    _describe(layout)
    names: dict[str, Any] = {"call": call}
    exec(compile(_SOURCE, _FILE, "exec"), names)
    work = loop_of(_TURNS)
    work()
    run = partial(names["outer"], work)
    return _work_in(_profile_of(run, folder, 0)), _work_in(_profile_in_thread(run, folder))


def _profile_of(run: Callable[[], object], folder: Path, flags: int) -> str:
    exchange = requests.Exchange(requests.BEGIN, requests.END)
    exchange.prepare(requests.PROFILE | flags)
    collects = gc.isenabled()
    gc.disable()  # a collection would add to a line's known work
    exchange.begin()
    run()
    exchange.end()
    if collects:
        gc.enable()
    return f"{exchange.report(folder)}.profile"


def _profile_in_thread(run: Callable[[], object], folder: Path) -> str:
    """In a fork, unless there are threads already: libc's locks cost more once one has been started."""
    profile = partial(_profile_of, lambda: NativeThread(run).join(), folder, requests.ALL_THREADS)
    if len(tasks.threads_of("self")) > 1:
        return profile()
    path = f"{folder}/{os.getpid()}.thread.profile"
    if not (pid := os.fork()):
        try:
            os.rename(profile(), path)
        finally:
            os._exit(0)
    with suppress(ChildProcessError):  # a conftest.py has SIGCHLD ignored
        os.waitpid(pid, 0)
    return path


def _work_in(path: str) -> dict[_Stack, int]:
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
