"""Turning the tool's raw profiles into one by Python stack and line, and one by native function.

A raw profile is a line of JSON. tree.c and functions.c say what its lists hold.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.files import is_our_file
from pytest_pmu.model import Frame, Line, Profile, Stack
from pytest_pmu.native.allocator import RECIPE as ALLOCATOR_RECIPE
from pytest_pmu.profiles.diff import ALLOCATOR, NATIVE_INSTRUCTIONS, NO_SYMBOL, STUBS
from pytest_pmu.profiles.extras import without_library_callers
from pytest_pmu.profiles.frames import native_frame, python_frame, with_python_name
from pytest_pmu.profiles.lines import with_source

_Raw = dict[str, Any]
_Function = tuple[str, str]

# In the order of `Extras` in python.h. The profile of estimated-cycles has only what it adds to instructions.
EXTRA_COLUMNS = ("peak-memory", "allocated-bytes", "syscalls", "io-bytes", "blocked-time", "estimated-cycles")
_MAIN = "instructions"
_SMALLEST_SHARE = 0.0005  # of a caller's library code; less is counted as the caller's own


def profiles_in(
    reports: Iterable[tuple[str, bool]], root: Path, extras: Sequence[str] = ()
) -> tuple[Profile | None, ...]:
    """Instructions by Python function and by native one, and then `extras` by Python function.

    Each report comes with whether it is a command's.
    """
    python = _PythonCosts(root, extras)
    functions: list[list[Any]] = []
    for report, of_command in reports:
        try:
            with open(f"{report}.profile", "rb") as file:
                raws: list[_Raw] = [json.loads(line) for line in file]
        except (OSError, ValueError):
            return None, None
        raws = [raw for raw in raws if not of_command or raw["replaced"]]
        functions += (function for raw in raws for function in raw["functions"])
        python.add_processes(raws)
    found = python.profile(_MAIN), _native_profile(functions, root), *map(python.profile, extras)
    return tuple(each if each.costs else None for each in found)


class _Call(NamedTuple):
    stack: Stack = ()
    function: _Function | None = None
    """If it is the project's own."""
    callers: tuple[tuple[_Function, int], ...] = ()
    """The other own functions above it, innermost last, each once and with the line that it is at."""

    def at(self, line: int) -> tuple[tuple[_Function, int], ...]:
        if self.function is None:
            return self.callers
        return (*self.callers, (self.function, line))


class _PythonCosts:
    """A function's cost includes the native code that it calls, and the programs that it runs."""

    def __init__(self, root: Path, extras: Sequence[str]) -> None:
        self._root = root
        self._extras = [(event, EXTRA_COLUMNS.index(event)) for event in extras]
        self._stacks: defaultdict[str, Counter[Stack]] = defaultdict(Counter)
        self._lines: defaultdict[str, Counter[tuple[tuple[_Function, int], ...]]] = defaultdict(Counter)

    def add_processes(self, raws: Sequence[_Raw]) -> None:
        """A forked process has stacks of its own. After an exec, all goes to the line that started it."""
        calls: dict[int, _Call] = {}
        for raw in raws:
            if "nodes" in raw:
                found = self._add_tree(raw)
                calls = calls if "origin" in raw else found
        for raw in raws:
            if "origin" in raw and "nodes" not in raw and (call := calls.get(raw["origin"][0])):
                self._charge(call, raw["origin"][1], sum(each[4] + each[5] for each in raw["functions"]))

    def profile(self, event: str) -> Profile:
        own: Counter[tuple[_Function, int]] = Counter()
        inclusive: Counter[tuple[_Function, int]] = Counter()
        for places, cost in self._lines[event].items():
            own[places[-1]] += cost
            for place in places:
                inclusive[place] += cost
        lines: defaultdict[_Function, list[Line]] = defaultdict(list)
        for (function, number), cost in inclusive.items():
            lines[function].append(Line(number, own[function, number], cost))
        known = {function: with_source(found, self._root / function[1]) for function, found in lines.items()}
        known = {function: found for function, found in known.items() if found}
        profile = Profile(event, dict(self._stacks[event]), lines=known or None)
        return profile if event == _MAIN else without_library_callers(profile)

    def _add_tree(self, raw: _Raw) -> dict[int, _Call]:
        frames = [
            None if is_our_file(file) else python_frame(name, file, line, self._root)
            for name, file, line in raw["codes"]
        ]
        calls = {0: _Call()}
        for number, parent, called_from, code, outside, *costs in raw["nodes"]:
            # A stack starts at the function that holds the region, and not at pytest's main.
            caller = _Call() if outside else calls[parent]
            callers = caller.at(called_from)
            if (frame := frames[code]) is None:
                calls[number] = _Call(caller.stack, None, callers)
                continue
            function = (frame.function, frame.file) if frame.own else None
            others = tuple(each for each in callers if each[0] != function) if function else callers
            call = calls[number] = _Call((*caller.stack, frame), function, others)
            for line, cost in zip(costs[::2], costs[1::2], strict=True):
                self._charge(call, line, cost)
        for number, line, *amounts in raw["extras"] if self._extras else ():
            for event, column in self._extras:
                if amounts[column]:
                    self._charge(calls[number], line, amounts[column], event)
        return calls

    def _charge(self, call: _Call, line: int, cost: int, event: str = _MAIN) -> None:
        if call.stack:
            self._stacks[event][call.stack] += cost
        if places := call.at(line):
            self._lines[event][places] += cost


def _native_profile(functions: Iterable[list[Any]], root: Path) -> Profile:
    """The tool knows how much of each library function ran below the project's native code, and how much
    library code each of the project's functions called. Which called which is estimated from those."""
    costs: Counter[Stack] = Counter()
    below: Counter[Frame] = Counter()
    callers: Counter[Frame] = Counter()
    for name, binary, source, line, alone, called, in_libraries in functions:
        frame = _native_frame(name, binary, source, line, root)
        costs[(frame,)] += alone
        below[frame] += called
        callers[frame] += in_libraries
    whole, libraries = max(below.total(), callers.total()), (+below).most_common()
    for caller, amount in (+callers).items():
        left = amount
        for frame, cost in libraries:
            if cost < _SMALLEST_SHARE * whole:
                break
            share = cost * amount // whole
            costs[caller, frame] += share
            left -= share
        costs[(caller,)] += left
    return Profile(NATIVE_INSTRUCTIONS, dict(+costs))


@lru_cache(maxsize=16384)
def _decoded(text: str) -> str:
    return os.fsdecode(text.encode("ascii", "surrogateescape"))


def _native_frame(name: str, binary: str, source: str, line: int, root: Path) -> Frame:
    name, binary, source = map(_decoded, (name, binary, source))
    name = name.partition("@")[0] or NO_SYMBOL
    if os.path.basename(binary) == ALLOCATOR_RECIPE.output and not name.endswith("cmp"):
        return Frame(name, ALLOCATOR)
    frame = native_frame(name, binary or STUBS, source, line, root)
    # A library's source files are left out, as they depend on whether its debug symbols are installed.
    return with_python_name(frame if frame.own else frame._replace(file="", line=0))
