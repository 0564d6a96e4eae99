"""The cost of each function in callgrind's dumps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_pmu.backends.valgrind.callgrind.call_graph import Function, functions_in
from pytest_pmu.backends.valgrind.callgrind.dump import COST_OF_ALLOCATOR_CALL, is_allocator
from pytest_pmu.backends.valgrind.callgrind.python_costs import python_profile
from pytest_pmu.backends.valgrind.callgrind.trampolines import call_table_in
from pytest_pmu.model import Frame, Profile, Stack
from pytest_pmu.profiles.diff import ALLOCATOR, EVALUATOR, NATIVE_INSTRUCTIONS, NO_SYMBOL, STUBS
from pytest_pmu.profiles.frames import is_interpreter, native_frame

# Library code is followed down from a function this deep, and until it costs this share of its calls.
_DEEPEST = 12
_SMALLEST_SHARE = 0.0005
_HEADERS = (".h", ".hh", ".hpp")


def profile_of(raw_profile: Sequence[Any], read_dump: Callable[[int], str], root: Path) -> Profile | None:
    """From the numbers of dumps: by Python function if a call table is among them, else by native one."""
    texts = (read_dump(part) for part in raw_profile if isinstance(part, int))
    if table := call_table_in(raw_profile):
        return python_profile(table, texts, root)
    costs: Counter[Stack] = Counter()
    for text in texts:
        costs.update(_native_costs(functions_in(text), root))
    return Profile(NATIVE_INSTRUCTIONS, dict(+costs)) if costs else None


def _native_costs(functions: Iterable[Function], root: Path) -> Counter[Stack]:
    """As in the count, each call of the allocator has a fixed cost."""
    found: list[tuple[str, Frame, int]] = []
    callees: defaultdict[str, Counter[str]] = defaultdict(Counter)
    allocator: Counter[str] = Counter()
    for function in functions:
        hidden = is_allocator(function.name)
        if not hidden:
            found.append((function.name, _frame(function, root), function.own_cost()))
        for callee, times, inclusive in function.calls():
            if not is_allocator(callee):
                callees[ALLOCATOR if hidden else function.name][callee] += inclusive
            elif not hidden:
                callees[function.name][callee] += COST_OF_ALLOCATOR_CALL * times
                allocator[callee] += COST_OF_ALLOCATOR_CALL * times
    found += [(name, Frame(_plain(name), ALLOCATOR), cost) for name, cost in allocator.items()]
    costs: Counter[Stack] = Counter()
    for _, frame, cost in found:
        costs[(frame,)] += cost
    libraries = _Libraries(found, callees)
    # The allocator's zeroing and copying are left out, and own functions get the library code below them.
    for name, caller in ((ALLOCATOR, None), *((name, frame) for name, frame, _ in found if frame.own)):
        for frame, share in libraries.below(callees[name]).items():
            moved = min(share, costs[(frame,)])
            costs[(frame,)] -= moved
            if caller:
                costs[caller, frame] += moved
    return costs


def _frame(function: Function, root: Path) -> Frame:
    binary = function.object if function.object and "[PLT]" not in function.name else STUBS
    name = _plain(function.name)
    frame = native_frame(name, binary, "", 0, root)
    if is_interpreter(frame.object):
        return frame
    # A library's source files are left out: which one callgrind names first differs from run to run.
    frames = [native_frame(name, binary, file, line, root) for file, line in function.sources()]
    own = (each for each in frames if each.own and each.file)
    return min(own, key=lambda each: (each.file.endswith(_HEADERS), each.file), default=frame)


def _plain(name: str) -> str:
    """An address differs from build to build."""
    return NO_SYMBOL if name.startswith("0x") else name.partition("@")[0]


class _Libraries:
    """Code that is not the project's. Callgrind knows only direct callers, so shares are in proportion."""

    def __init__(self, found: list[tuple[str, Frame, int]], callees: Mapping[str, Counter[str]]) -> None:
        self._callees = callees
        self._found = {
            name: (frame, cost) for name, frame, cost in found if not frame.own and name != EVALUATOR
        }

    def below(self, calls: Mapping[str, int]) -> Counter[Frame]:
        """How the inclusive costs of some calls divide among them."""
        shares: defaultdict[Frame, float] = defaultdict(float)
        pending: list[tuple[tuple[str, ...], float]] = [((name,), cost) for name, cost in calls.items()]
        least = sum(calls.values()) * _SMALLEST_SHARE
        while pending:
            path, amount = pending.pop()
            if path[-1] in self._found and amount > least and len(path) <= _DEEPEST:
                frame, own = self._found[path[-1]]
                onward = {name: cost for name, cost in self._callees[path[-1]].items() if name not in path}
                whole = own + sum(onward.values()) or 1
                shares[frame] += amount * own / whole
                pending += (((*path, name), amount * cost / whole) for name, cost in onward.items())
        return Counter({frame: round(share) for frame, share in shares.items()})
