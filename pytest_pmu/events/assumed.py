"""A core PMU with its architecture's usual format, for looking at a CPU whose sysfs is not at hand."""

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


def assumed_core(cpuid: str) -> Pmu | None:
    """None for a CPU of unknown make."""
    cpuid = cpuid.strip().lower()
    if cpuid.startswith("genuineintel"):
        return _pmu("cpu", _INTEL)
    if cpuid.startswith(("authenticamd", "hygongenuine")):
        return _pmu("cpu", {**_X86, "event": "config:0-7,32-35"})
    if cpuid.startswith("ibm"):
        return _pmu("cpum_cf", {"event": "config:0-63"})
    if not cpuid.startswith("0x"):
        return None
    if "-" in cpuid:  # RISC-V
        return _pmu("cpu", {"event": "config:0-47"})
    if (
        len(cpuid[2:].lstrip("0")) < 8
    ):  # POWER: an Arm identity starts with its maker's code, which is never 0
        return _pmu("cpu", {"event": "config:0-63"})
    return _pmu("armv8_pmuv3", {"event": "config:0-15", "long": "config1:0"})


def _pmu(name: str, terms: dict[str, str]) -> Pmu:
    pmu = Pmu(Path("<assumed>") / name)
    pmu.type, pmu.terms, pmu.is_core = RAW, terms, True
    return pmu
