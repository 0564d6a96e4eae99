"""The tree of Python calls, from the inclusive costs of the trampolines' stubs."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pytest_pmu.backends.valgrind.callgrind import trampolines_code as code
from pytest_pmu.backends.valgrind.callgrind.call_graph import Function, functions_in
from pytest_pmu.backends.valgrind.callgrind.dump import COST_OF_ALLOCATOR_CALL, read_totals
from pytest_pmu.backends.valgrind.callgrind.trampolines import CallTable
from pytest_pmu.files import is_our_file
from pytest_pmu.model import Profile, Stack
from pytest_pmu.profiles.frames import python_frame

# Code that switches stacks, as greenlets do, derails callgrind. Parts then exceed the whole by this share.
_MISFIT = 0.02
_ADDRESS = re.compile(r"0x[0-9a-f]+")
_PYTEST = re.compile(r"/(_pytest|pluggy)/")
# Each call also passes through a few instructions of Python's own, which the count keeps.
_ALLOCATOR_CALL = COST_OF_ALLOCATOR_CALL + 4


def python_profile(table: CallTable, dumps: Iterable[str], root: Path) -> Profile | None:
    """Each function's cost includes the native code that it calls."""
    records = list(code.RECORD.iter_unpack(table.records))
    costs = [0.0] * len(records)
    for text in dumps:
        costs[0] += read_totals(text).raw["Ir"]
        for function in functions_in(text):
            if not function.object and _ADDRESS.fullmatch(function.name):
                _move_costs(function, table.stubs, records, costs)
    if -sum(cost for cost in costs if cost < 0) > _MISFIT * sum(costs):
        return None
    stacks: list[Stack] = []
    by_stack: Counter[Stack] = Counter()
    for number, ((_, caller, _), place) in enumerate(zip(records, table.places, strict=True)):
        stack = stacks[caller // code.PITCH] if number else ()
        if not (is_our_file(place[1]) or (not number and _PYTEST.search(place[1]))):
            stack = (*stack, python_frame(*place, root))
            if costs[number] >= 1:
                by_stack[stack] += round(costs[number])
        stacks.append(stack)
    return Profile("instructions", dict(by_stack))


def _move_costs(function: Function, stubs: int, records: list[tuple[int, ...]], costs: list[float]) -> None:
    """If it is the hook or an allocator's wrapper: what goes through each stub, and its own cost."""
    through = []
    overhead = function.own_cost()
    for call in function.calls():
        offset = int(call.callee, 16) - stubs if _ADDRESS.fullmatch(call.callee) else -1
        if 0 <= offset < len(records) * code.PITCH:
            through.append((*divmod(offset, code.PITCH), call))
        else:
            overhead += call.inclusive
    # Both take the same path every time, and call one LOOKUP or ALLOCATION stub on it.
    passages = sum(call.times for _, stub, call in through if stub in (code.LOOKUP, code.ALLOCATION))
    for number, stub, call in through:
        if stub == code.EVALUATION:
            _, caller, called = records[number]
            costs[caller // code.PITCH] -= call.inclusive
            costs[called // code.PITCH] += call.inclusive - code.STUB_INSTRUCTIONS * call.times
        elif stub == code.OVERFLOW:
            costs[number] -= code.STUB_INSTRUCTIONS * call.times
        else:
            charge = _ALLOCATOR_CALL if stub == code.ALLOCATION else 0
            costs[number] += call.times * (charge - overhead / max(passages, 1)) - call.inclusive
