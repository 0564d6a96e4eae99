"""The events that have the same name on every machine."""

from itertools import product
from typing import NamedTuple

from pytest_pmu.events.event import EventSource
from pytest_pmu.model import Kind

# perf_event_attr.type
HARDWARE, SOFTWARE, TRACEPOINT, HW_CACHE, RAW, BREAKPOINT = range(6)
PMU_TYPE_SHIFT = 32
"""The upper half of a generic hardware event's config may say which PMU is to count it."""


class Generic(NamedTuple):
    name: str
    source: EventSource
    type: int | None = None
    """None for what the kernel does not count under a fixed number."""
    config: int = 0
    kind: Kind = "varying"
    unit: str = ""


_EVENTS = (
    Generic("cycles", "hardware", HARDWARE, 0),
    Generic("instructions", "hardware", HARDWARE, 1, "exact"),
    Generic("cache-references", "hardware", HARDWARE, 2),
    Generic("cache-misses", "hardware", HARDWARE, 3),
    Generic("branches", "hardware", HARDWARE, 4, "exact"),
    Generic("branch-misses", "hardware", HARDWARE, 5),
    Generic("bus-cycles", "hardware", HARDWARE, 6),
    Generic("stalled-cycles-frontend", "hardware", HARDWARE, 7),
    Generic("stalled-cycles-backend", "hardware", HARDWARE, 8),
    Generic("ref-cycles", "hardware", HARDWARE, 9),
    Generic("cpu-clock", "software", SOFTWARE, 0, unit="ns"),
    Generic("task-clock", "software", SOFTWARE, 1, unit="ns"),
    Generic("page-faults", "software", SOFTWARE, 2, "faults"),
    Generic("context-switches", "software", SOFTWARE, 3),
    Generic("cpu-migrations", "software", SOFTWARE, 4),
    Generic("minor-faults", "software", SOFTWARE, 5, "faults"),
    Generic("major-faults", "software", SOFTWARE, 6, "faults"),
    Generic("alignment-faults", "software", SOFTWARE, 7),
    Generic("emulation-faults", "software", SOFTWARE, 8),
    Generic("dummy", "software", SOFTWARE, 9),
    Generic("bpf-output", "software", SOFTWARE, 10),
    Generic("cgroup-switches", "software", SOFTWARE, 11),
    Generic("duration_time", "tool", unit="ns"),
    Generic("user_time", "tool", unit="ns"),
    Generic("system_time", "tool", unit="ns"),
    Generic("syscalls", "tracepoint", kind="exact"),
    Generic("allocations", "allocator", kind="exact"),
    Generic("bytecodes", "interpreter", kind="exact"),
    Generic("python-calls", "interpreter", kind="exact"),
    Generic("peak-memory", "heap", unit="B"),
    Generic("allocated-bytes", "heap", unit="B"),
    Generic("io-bytes", "process", unit="B"),
    Generic("blocked-time", "process", unit="ns"),
    Generic("estimated-cycles", "simulator"),
    Generic("gc-instructions", "derived"),
    Generic("cpu-time", "native", unit="ns"),
    Generic("wall-time", "native", unit="ns"),
    Generic("peak-rss", "native", unit="B"),
    Generic("retained-bytes", "native", unit="B"),
)
ALIASES = {
    "cpu-cycles": "cycles",
    "branch-instructions": "branches",
    "idle-cycles-frontend": "stalled-cycles-frontend",
    "idle-cycles-backend": "stalled-cycles-backend",
    "faults": "page-faults",
    "cs": "context-switches",
    "migrations": "cpu-migrations",
}

# In the kernel's order. The first spelling of each is perf's own.
_CACHES = (
    ("l1-dcache", "l1-d", "l1d", "l1-data"),
    ("l1-icache", "l1-i", "l1i", "l1-instruction"),
    ("llc", "l2"),
    ("dtlb", "d-tlb", "data-tlb"),
    ("itlb", "i-tlb", "instruction-tlb"),
    ("branch", "bpu", "btb", "bpc"),
    ("node",),
)
_OPERATIONS = (
    ("load", "loads", "read"),
    ("store", "stores", "write"),
    ("prefetch", "prefetches", "speculative-read", "speculative-load"),
)
_RESULTS = (("refs", "reference", "ops", "access"), ("misses", "miss"))
_IMPOSSIBLE = {(1, 1), (4, 1), (4, 2), (5, 1), (5, 2)}  # such as stores to the instruction cache


def _cache_event(cache: int, operation: int, result: int) -> Generic:
    singular, plural = _OPERATIONS[operation][:2]
    name = f"{_CACHES[cache][0]}-{f'{singular}-misses' if result else plural}"
    return Generic(name, "hardware", HW_CACHE, cache | operation << 8 | result << 16)


_CACHE_EVENTS = {
    parts: _cache_event(*parts)
    for parts in product(range(len(_CACHES)), range(len(_OPERATIONS)), range(len(_RESULTS)))
    if parts[:2] not in _IMPOSSIBLE
}
EVERY = (*_EVENTS, *_CACHE_EVENTS.values())
BY_NUMBER = {(event.type, event.config): event for event in EVERY}
_BY_NAME = {event.name: event for event in _EVENTS}


def find(name: str) -> Generic | None:
    """The generic event that goes by this name, in any letter case."""
    name = name.lower()
    return _BY_NAME.get(ALIASES.get(name, name)) or _parse_cache(name)


def _parse_cache(name: str) -> Generic | None:
    cache, rest = _strip(_CACHES, name + "-")
    operation, rest = _strip(_OPERATIONS, rest)
    result, rest = _strip(_RESULTS, rest)
    if operation is None:
        operation, rest = _strip(_OPERATIONS, rest)
    return None if rest or cache is None else _CACHE_EVENTS.get((cache, operation or 0, result or 0))


def _strip(choices: tuple[tuple[str, ...], ...], text: str) -> tuple[int | None, str]:
    for number, spellings in enumerate(choices):
        for spelling in spellings:
            if text.startswith(spelling + "-"):
                return number, text[len(spelling) + 1 :]
    return None, text
