"""What the preloaded allocator's calls cost. Counts can be compared between builds that agree in that.

The calls for large and aligned blocks are left out: they are too rare for their few instructions to matter.
"""

import ctypes
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

Count = Callable[[Callable[[], object]], float]
"""Runs some work, and returns its instructions, with a cost of its own that is always the same."""

_CALLS = 16
_TRIES = 5


def call_in_turn(*functions: Callable[[], object]) -> None:
    """For a `Count`: with no bytecode in between, whose cost changes as the interpreter specialises it."""
    deque(map(call, functions), maxlen=0)


def call_costs(path: str, count: Count) -> str:
    """Such as "malloc 68, free 33, calloc 92/162, ...", in instructions beyond an empty call's."""
    # Looked up in the whole process, malloc may be a stub in Python's program, which adds a jump.
    library = ctypes.PyDLL(path)
    library.malloc.restype = ctypes.c_void_p
    library.pytest_pmu_repeat.restype = None
    words = (ctypes.c_long * (3 * _CALLS))()
    anything = object()
    text, same, other = (ctypes.create_string_buffer(each * 32) for each in (b"a", b"a", b"b"))

    def total(function: Any, arguments: Callable[[], tuple[int, ...]]) -> float:
        words[:] = [word for _ in range(_CALLS) for word in (*arguments(), 0, 0, 0)[:3]]
        return count(partial(library.pytest_pmu_repeat, function, words, ctypes.c_long(_CALLS)))

    def comparing(second: Any, size: int) -> Callable[[], tuple[int, ...]]:
        return lambda: (ctypes.addressof(text), ctypes.addressof(second), size)

    cases: dict[str, list[Callable[[], tuple[int, ...]]]] = {
        "malloc": [lambda: (40,)],
        "free": [lambda: (library.malloc(40),)],
        "calloc": [lambda: (1, 40), lambda: (1, 500)],
        "realloc": [
            lambda: (0, 40),
            lambda: (library.malloc(40), 41),
            lambda: (library.malloc(40), 100),
            lambda: (library.malloc(400), 500),
        ],
        "memcmp": [*(comparing(same, size) for size in (3, 6, 12, 31)), comparing(other, 12)],
        "PyObject_Hash": [lambda: (id(anything),)],
    }
    loop = min(total(library.pytest_pmu_nothing, tuple) for _ in range(_TRIES))

    def cost(name: str, arguments: Callable[[], tuple[int, ...]]) -> int:
        # A statically linked Python calls its own PyObject_Hash, and not the allocator's.
        function = (ctypes.pythonapi if name.startswith("Py") else library)[name]
        # The least of several, since an interrupt adds to a PMU's count.
        least = min(total(function, arguments) for _ in range(_TRIES))
        return round((least - loop) / _CALLS)

    figures = {name: "/".join(str(cost(name, each)) for each in cases[name]) for name in cases}
    return ", ".join(f"{name} {costs}" for name, costs in figures.items())
