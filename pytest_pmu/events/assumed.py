"""The usual core PMU of each architecture, for `--cpuid` without a copy of that machine's sysfs."""

import re
from pathlib import Path

from pytest_pmu.events.generic import RAW
from pytest_pmu.events.sysfs import Pmu

_X86 = {"umask": "config:8-15", "edge": "config:18", "inv": "config:23", "cmask": "config:24-31"}
_INTEL = {
    **_X86,
    "event": "config:0-7",
    "pc": "config:19",
    "any": "config:21",
    "in_tx": "config:32",
    "in_tx_cp": "config:33",
    "offcore_rsp": "config1:0-63",
    "ldlat": "config1:0-15",
    "frontend": "config1:0-23",
}
# A pattern for the start of a CPU's identity, its core PMU's name, and that PMU's format files.
_CORES = (
    ("genuineintel", "cpu", _INTEL),
    ("authenticamd|hygongenuine", "cpu", {**_X86, "event": "config:0-7,32-35"}),
    ("ibm", "cpum_cf", {"event": "config:0-63"}),
    ("0x.*-", "cpu", {"event": "config:0-47"}),  # RISC-V
    ("0x0*.{0,7}$", "cpu", {"event": "config:0-63"}),  # POWER; an Arm identity has 8 significant digits
    ("0x", "armv8_pmuv3", {"event": "config:0-15", "long": "config1:0"}),
)


def assumed_core(cpuid: str) -> Pmu | None:
    """The core PMU that a CPU with this identity usually has, or None for an unknown make."""
    for pattern, name, terms in _CORES:
        if re.match(pattern, cpuid.strip().lower()):
            pmu = Pmu(Path("<assumed>") / name)
            pmu.type, pmu.terms, pmu.is_core = RAW, terms, True
            return pmu
    return None
