"""The events that callgrind simulates, as sums of its columns."""

from pytest_pmu.events.event import Event

ALLOCATIONS = "allocations"
ADDRESSES_HASHED = "addresses hashed"
BRANCH_COLUMNS = frozenset({"Bc", "Bcm", "Bi", "Bim"})

COLUMNS: dict[str, tuple[str, ...]] = {
    "instructions": ("Ir",),
    ALLOCATIONS: (ALLOCATIONS,),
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
    """Callgrind sees user space only, and has no use for the other modifiers."""
    return event.generic in COLUMNS and event.modifiers in ("", "u")
