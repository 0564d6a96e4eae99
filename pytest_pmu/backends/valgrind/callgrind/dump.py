"""Reading a callgrind dump: its totals, with the allocator's cost taken out."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_pmu.backends.valgrind.columns import ADDRESSES_HASHED, ALLOCATIONS
from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import os

# What malloc costs depends on the heap's history, so each call is charged this many instructions instead.
COST_OF_ALLOCATOR_CALL = 40

_ALLOCATING = frozenset(
    {"malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc", "valloc"}
)
_ENTRIES = _ALLOCATING | {"free"}
_INTERNALS = re.compile(
    r"(_int_(malloc|free\w*|realloc|memalign)|_mid_memalign|__libc_(malloc|calloc)2|malloc_consolidate"
    r"|sysmalloc\w*|systrim|unlink_chunk|m(un|re)map_chunk|tcache_\w+|alloc_perturb|arena_get\w*|ptmalloc_init"
    r"|alloc_new_heap|new_heap|grow_heap|heap_trim)(\.\w+)*"
)
_CALLS = re.compile(
    rf"\ncfn=(?:__libc_)?({'|'.join(sorted(_ENTRIES))})(?:@.*)?\ncalls=(\d{{1,20}}) .*\n\d+((?: \d{{1,20}})*)"
)
_SPAWNING = re.compile(r"\nfn=(?:__libc_|__)?(?:v?fork|_Fork|posix_spawnp?|spawni)(?:@.*)?\n")
_HASHING = re.compile(r"\ncfn=(?:_?Py_HashPointer|PyObject_GenericHash)\ncalls=(\d{1,20})")
_EVENTS = re.compile(r"\nevents:((?: \w+)+)")
_TOTALS = re.compile(r"\ntotals:((?: \d{1,20})+) *\n")
_COST_LINE = re.compile(r"^(calls=.*\n)?\d+((?: \d{1,20})+)$", re.M)
# On aarch64 callgrind loses track of returns, and the cost of a call with all that it calls is garbage.
_INCLUSIVE_COSTS_HOLD = hasattr(os, "uname") and os.uname().machine == "x86_64"


class Totals(NamedTuple):
    """By callgrind's column. One that is absent reads as 0."""

    raw: Mapping[str, int]
    adjusted: Mapping[str, int]
    spawned: bool = False
    dumps: tuple[int, ...] = ()


def is_allocator(function: str) -> bool:
    name = function.partition("@")[0]
    return name.removeprefix("__libc_") in _ENTRIES or _INTERNALS.fullmatch(name) is not None


def read_totals(text: str, *, inclusive_costs: bool = _INCLUSIVE_COSTS_HOLD) -> Totals:
    events, totals = _EVENTS.search(text), _TOTALS.search(text, max(0, len(text) - 1000))
    if events is None or totals is None or "\0" in text:
        raise PmuError("callgrind's dump is incomplete. Check that the temporary folder has room.")
    columns = events[1].split()
    raw = _costs(columns, totals[1])
    calls: Counter[str] = Counter()
    hidden: Counter[str] = Counter()
    for call in _CALLS.finditer(text):
        if not is_allocator(_function_at(text, call.start())):
            calls[call[1]] += int(call[2])
            hidden += _costs(columns, call[3])
    if not inclusive_costs or hidden["Ir"] > raw["Ir"]:
        hidden = sum((_costs(columns, costs) for costs in _allocator_self_costs(text)), Counter())
    raw[ALLOCATIONS] = sum(calls[name] for name in _ALLOCATING)
    raw[ADDRESSES_HASHED] = sum(map(int, _HASHING.findall(text)))
    adjusted = raw - hidden
    adjusted["Ir"] += COST_OF_ALLOCATOR_CALL * calls.total()
    return Totals(raw, adjusted, _SPAWNING.search(text) is not None)


def _costs(columns: list[str], numbers: str) -> Counter[str]:
    # Trailing zeros are left out of a line.
    return Counter(dict(zip(columns, map(int, numbers.split()), strict=False)))


def _function_at(text: str, position: int) -> str:
    start = text.rfind("\nfn=", 0, position) + len("\nfn=")
    return text[start : text.find("\n", start)]


def _allocator_self_costs(text: str) -> Iterator[str]:
    for block in text.split("\nfn=")[1:]:
        function, _, lines = block.partition("\n")
        if is_allocator(function):
            yield from (line[2] for line in _COST_LINE.finditer(lines) if not line[1])
