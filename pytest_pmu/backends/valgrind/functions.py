"""The cost of each function in callgrind's dumps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pytest_pmu.backends.protocol import Tally
from pytest_pmu.backends.valgrind.call_graph import Function, functions_in
from pytest_pmu.backends.valgrind.dump import is_allocator
from pytest_pmu.model import Frame, Profile, Stack
from pytest_pmu.profiles.diff import EVALUATOR, NATIVE_INSTRUCTIONS, NO_SYMBOL, STUBS
from pytest_pmu.profiles.frames import native_frame

# Library code is followed down from an own function this deep, and until it costs this share of the call.
_DEEPEST = 12
_SMALLEST_SHARE = 0.002


def profile_of(tally: Tally, read_dump: Callable[[int], str], root: Path) -> Profile | None:
    """By Python function if it has a call table, else by native one. The allocator is left out."""
    texts = map(read_dump, tally.dumps)
    if tally.call_table:
        from pytest_pmu.backends.valgrind.python_costs import python_profile

        return python_profile(tally.call_table, texts, root)
    costs: Counter[Stack] = Counter()
    for text in texts:
        costs.update(_native_costs(functions_in(text), root))
    return Profile(NATIVE_INSTRUCTIONS, dict(+costs)) if costs else None


def _native_costs(functions: Iterable[Function], root: Path) -> Counter[Stack]:
    costs: Counter[Stack] = Counter()
    found = []
    for function in functions:
        if not is_allocator(function.name):
            cost, line = function.own_cost()
            # An address differs from build to build.
            name = NO_SYMBOL if function.name.startswith("0x") else function.name.partition("@")[0]
            binary = function.object if function.object and "[PLT]" not in function.name else STUBS
            frame = native_frame(name, binary, function.file, line, root)
            costs[(frame,)] += cost
            found.append((function, frame, cost))
    if any(frame.own for _, frame, _ in found):
        _charge_own_callers(found, costs)
    return costs


def _charge_own_callers(found: list[tuple[Function, Frame, int]], costs: Counter[Stack]) -> None:
    """Move library code under the own native functions that call it. Each function keeps its total.

    Callgrind knows only direct callers, so what lies deeper is shared out in proportion.
    """
    callees: defaultdict[str, Counter[str]] = defaultdict(Counter)
    libraries: dict[str, tuple[Frame, int]] = {}
    for function, frame, cost in found:
        for call in function.calls():
            callees[function.name][call.callee] += call.inclusive
        if not frame.own and function.name != EVALUATOR:
            libraries[function.name] = frame, cost
    for function, caller, _ in found:
        if caller.own:
            below: defaultdict[str, float] = defaultdict(float)
            for callee, inclusive in callees[function.name].items():
                _share_out((callee,), inclusive, inclusive * _SMALLEST_SHARE, callees, libraries, below)
            for name, share in below.items():
                frame = libraries[name][0]
                moved = min(round(share), costs[(frame,)])
                costs[(frame,)] -= moved
                costs[caller, frame] += moved


def _share_out(
    path: tuple[str, ...],
    amount: float,
    least: float,
    callees: Mapping[str, Counter[str]],
    libraries: Mapping[str, tuple[Frame, int]],
    below: defaultdict[str, float],
) -> None:
    if (name := path[-1]) not in libraries or amount <= least or len(path) > _DEEPEST:
        return
    onward = {callee: cost for callee, cost in callees[name].items() if callee not in path}
    own = libraries[name][1]
    if whole := own + sum(onward.values()):
        below[name] += amount * own / whole
        for callee, cost in onward.items():
            _share_out((*path, callee), amount * cost / whole, least, callees, libraries, below)
