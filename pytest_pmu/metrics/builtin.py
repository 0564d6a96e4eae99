"""Metrics over generic events, which mean the same on every CPU."""

from pytest_pmu.events.vendor.entries import Definition


def _rate(name: str, misses: str, accesses: str, what: str) -> Definition:
    return Definition(
        name, f"{misses} / {accesses}", f"The share of {what}", ("miss_rates",), scale=100, unit="%"
    )


def _mpki(name: str, misses: str, what: str) -> Definition:
    return Definition(name, f"1000 * {misses} / instructions", f"{what} per 1,000 instructions", ("mpki",))


BUILT_IN = (
    Definition("IPC", "instructions / cycles", "Instructions per cycle"),
    Definition("CPI", "cycles / instructions", "Cycles per instruction"),
    Definition("cpus_utilized", "task-clock / duration_time", "How many CPUs were busy, on average"),
    _rate("branch_miss_rate", "branch-misses", "branches", "branches that were mispredicted"),
    _rate("cache_miss_rate", "cache-misses", "cache-references", "cache references that missed"),
    _rate("l1d_miss_rate", "L1-dcache-load-misses", "L1-dcache-loads", "loads that missed L1"),
    _rate("llc_miss_rate", "LLC-load-misses", "LLC-loads", "last-level loads that missed"),
    _rate("dtlb_miss_rate", "dTLB-load-misses", "dTLB-loads", "loads that missed the TLB"),
    _mpki("branch_mpki", "branch-misses", "Mispredicted branches"),
    _mpki("cache_mpki", "cache-misses", "Cache misses"),
    _mpki("l1d_mpki", "L1-dcache-load-misses", "L1 data cache load misses"),
    _mpki("l1i_mpki", "L1-icache-load-misses", "L1 instruction cache misses"),
)
