"""A machine's PMUs, looked up by name, and which of them a vendor's event belongs to."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.events.generic import RAW
from pytest_pmu.events.sysfs import DEVICES, Alias, Pmu, in_family, read_pmus

# A missing PMU of one of these families is another machine's, not a typing mistake.
REAL_FAMILY = re.compile(
    r"(cpu|cpu_core|cpu_atom|cpu_lowpower|msr|power|power_core|i915|software|tracepoint|breakpoint|[ku]probe)$"
    r"|(uncore|cstate|intel|amd|ibs|arm|armv[789]|apple|hisi|ali|nvidia|imx[0-9]*|smmuv3|hv|nest|cpum|pai)_",
    re.IGNORECASE,
)
_ON_EVERY_MACHINE = ("software", "tracepoint", "breakpoint")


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


class Devices:
    def __init__(self, sysfs: Path | None, cpuid: str | None) -> None:
        self._sysfs = sysfs and Path(sysfs)
        self._cpuid = cpuid
        self.are_known = sysfs is not None or cpuid is None
        """False for another machine whose sysfs is not at hand. This machine's devices say nothing of it."""

    @cached_property
    def pmus(self) -> tuple[Pmu, ...]:
        if self._cpuid and not self._sysfs:
            everywhere = [pmu for pmu in read_pmus(DEVICES) if pmu.name in _ON_EVERY_MACHINE]
            return tuple(filter(None, [_assumed_core(self._cpuid), *everywhere]))
        pmus = read_pmus(self._sysfs or DEVICES)
        if self._sysfs and not pmus:
            raise PmuError(f"{self._sysfs} holds no PMU. Name a folder that is laid out like {DEVICES}.")
        return pmus

    @cached_property
    def cores(self) -> tuple[Pmu, ...]:
        """The CPU's own PMUs. A hybrid CPU has more than one."""
        return tuple(pmu for pmu in self.pmus if pmu.is_core)

    def named(self, name: str) -> Sequence[Pmu]:
        exact = [pmu for pmu in self.pmus if pmu.name.lower() == name.lower()]
        return exact or [pmu for pmu in self.pmus if in_family(name, pmu.name)]

    def with_prefix(self, prefix: str) -> Sequence[Pmu]:
        if prefix[-1:].isdigit():
            return ()
        return [pmu for pmu in self.pmus if pmu.name.lower().startswith(prefix.lower())]

    def has_compatible(self, compat: str) -> bool:
        """Whether some PMU here matches the `Compat` pattern of a vendor's table."""
        return any(_is_compatible(compat, pmu) for pmu in self.pmus)


def belongs_to(alias: Alias, pmu: Pmu) -> bool:
    """Whether this PMU can count an event from a vendor's table."""
    if alias.type is not None:
        return alias.type == pmu.type or (alias.type == RAW and pmu.is_core and pmu.name.startswith("arm"))
    if not alias.pmu:
        return pmu.is_core
    return in_family(alias.pmu, pmu.name) and (not alias.compat or _is_compatible(alias.compat, pmu))


def _is_compatible(compat: str, pmu: Pmu) -> bool:
    try:
        return re.fullmatch(compat, pmu.identifier) is not None
    except (re.error, OverflowError, RecursionError):
        return compat == pmu.identifier


def _assumed_core(cpuid: str) -> Pmu | None:
    """The usual core PMU of such a CPU, for `--cpuid` without its sysfs. None for an unknown make."""
    for pattern, name, terms in _CORES:
        if re.match(pattern, cpuid.strip().lower()):
            pmu = Pmu(Path("<assumed>") / name)
            pmu.type, pmu.terms, pmu.is_core = RAW, terms, True
            return pmu
    return None
