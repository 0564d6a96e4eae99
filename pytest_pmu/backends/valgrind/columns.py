"""The events that valgrind simulates, as sums of columns."""

from pytest_pmu.events.event import Event, Pass

ALLOCATIONS = "allocations"
ADDRESSES_HASHED = "addresses hashed"
MAPPED = "bytes mapped by other allocators"
ASKED_TO_WAIT = "time asked to wait"
SYNCED = "nominal time of syncs"
UNSTEERED = "type cache not steered"
ELAPSED = "time elapsed"
RETAINED = "bytes retained"
# These go by the names that valgrind's own tools give them.
_CACHE_COLUMNS = frozenset({"Dr", "Dw", "I1mr", "ILmr", "D1mr", "DLmr", "D1mw", "DLmw"})
_BRANCH_COLUMNS = frozenset({"Bc", "Bcm", "Bi", "Bim"})

COLUMNS: dict[str, tuple[str, ...]] = {
    "instructions": ("Ir",),
    ALLOCATIONS: (ALLOCATIONS,),
    "estimated-cycles": ("Ir", "stalls"),
    **{name: (name,) for name in ("syscalls", "io-bytes", "blocked-time", "allocated-bytes", "peak-memory")},
    "branches": ("Bc", "Bi"),
    "branch-misses": ("Bcm", "Bim"),
    "cache-references": ("I1mr", "D1mr", "D1mw"),
    "cache-misses": ("ILmr", "DLmr", "DLmw"),
    "l1-dcache-loads": ("Dr",),
    "l1-dcache-load-misses": ("D1mr",),
    "l1-dcache-stores": ("Dw",),
    "l1-dcache-store-misses": ("D1mw",),
    "l1-icache-loads": ("Ir",),
    "l1-icache-load-misses": ("I1mr",),
    "llc-loads": ("I1mr", "D1mr"),
    "llc-load-misses": ("ILmr", "DLmr"),
    "llc-stores": ("D1mw",),
    "llc-store-misses": ("DLmw",),
}


def is_simulated(event: Event) -> bool:
    """Valgrind sees user space only, and has no use for the other modifiers."""
    return event.generic in COLUMNS and event.modifiers in (
        ("",) if event.generic == "syscalls" else ("", "u")
    )


def simulations_for(groups: Pass) -> tuple[bool, bool]:
    """Whether the events need caches, and whether they need a branch predictor."""
    columns = {column for group in groups for event in group.events for column in COLUMNS[event.generic]}
    return bool(columns & _CACHE_COLUMNS), bool(columns & _BRANCH_COLUMNS)
