"""This machine's values for the `#literals` of formulas, such as `#smt_on`. NaN where it is unknown."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_pmu.events.sysfs import Pmu, parse_ranges
from pytest_pmu.machine import fields_in, read_value

_CPUS = "sys/devices/system/cpu"
_TOPOLOGY = {
    "#num_packages": ("physical_package_id",),
    "#num_dies": ("physical_package_id", "die_id"),
    "#num_cores": ("thread_siblings_list",),
}
LITERALS = (
    *("#smt_on", "#core_wide", "#num_cpus", "#num_cpus_online", *_TOPOLOGY),
    *("#slots", "#has_pmem", "#system_tsc_freq"),
)


def read_literal(name: str, cores: Sequence[Pmu], root: Path = Path("/")) -> float:
    if name == "#smt_on":
        return float(read_value(root / _CPUS / "smt/active") == "1")
    if name == "#core_wide":
        # We count a process, which has a whole core only where no core has two threads.
        return 1 - read_literal("#smt_on", cores, root)
    if name == "#num_cpus":
        return max(_cpus(root, "present"), default=math.nan) + 1
    if name == "#num_cpus_online":
        return len(_cpus(root, "online")) or math.nan
    if name == "#has_pmem":
        return float((root / "sys/firmware/acpi/tables/NFIT").exists())
    if name == "#slots":
        slots = read_value(cores[0].folder / "caps/slots") if cores else None
        return (int(slots, 16) or math.nan) if slots and re.fullmatch(r"0x[0-9a-f]{1,8}", slots) else math.nan
    if name == "#system_tsc_freq":
        return _tsc_frequency(root)
    places = {
        tuple(read_value(root / _CPUS / f"cpu{cpu}/topology" / file) for file in _TOPOLOGY[name])
        for cpu in _cpus(root, "online")
    }
    return len(places) if places and all(place[0] for place in places) else math.nan


def _cpus(root: Path, which: str) -> tuple[int, ...]:
    return parse_ranges(read_value(root / _CPUS / which) or "")


def _tsc_frequency(root: Path) -> float:
    info = fields_in(read_value(root / "proc/cpuinfo") or "")
    if "constant_tsc" not in info.get("flags", "").split() or "bogomips" not in info:
        return math.nan
    # On x86 the kernel derives BogoMIPS from the TSC: it is twice the frequency in MHz.
    return round(float(info["bogomips"]) * 500_000)
