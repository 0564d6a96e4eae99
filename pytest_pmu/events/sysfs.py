"""The PMUs that the kernel describes under /sys/bus/event_source/devices."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.errors import PmuError
from pytest_pmu.machine import read_value
from pytest_pmu.unpatched import os

DEVICES = Path("/sys/bus/event_source/devices")
_MAX_CPU = 65_535
_SIDE_FILES = (".scale", ".unit", ".snapshot", ".per-pkg")


class Field(NamedTuple):
    """The bits of a config word that hold a term's value, the least significant first."""

    word: str
    bits: tuple[int, ...]


class Alias(NamedTuple):
    """A named event, from sysfs or from a vendor's table."""

    name: str
    terms: str
    scale: float = 1.0
    unit: str = ""
    description: str = ""
    pmu: str = ""
    """In a table, the family of PMUs that has it; empty for the core."""
    compat: str = ""
    """In a table, a pattern for the PMU's `identifier`."""
    type: int | None = None
    """The PMU's number, from a source that knows no name for it."""
    doubt: str = ""
    """Why its terms cannot be trusted, and the remedy."""


def parse_ranges(text: str, highest: int = _MAX_CPU) -> tuple[int, ...]:
    """The numbers in "0-3,8". Raises ValueError."""
    numbers: set[int] = set()
    for piece in filter(None, text.strip().split(",")):
        first, _, last = piece.partition("-")
        if not 0 <= int(first) <= int(last or first) <= highest:
            raise ValueError(piece)
        numbers.update(range(int(first), int(last or first) + 1))
    return tuple(sorted(numbers))


def list_folder(path: Path) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


class Pmu:
    """One PMU's folder in sysfs. Each of its files is read on first use."""

    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.folder = folder

    @cached_property
    def type(self) -> int:
        text = read_value(self.folder / "type") or ""
        if not re.fullmatch(r"[0-9]{1,10}", text):
            raise self._damaged("type", "a number")
        return int(text)

    @cached_property
    def cpus(self) -> tuple[int, ...]:
        """The CPUs that a core PMU covers; empty if it does not say."""
        return self._cpu_list("cpus")

    @cached_property
    def cpumask(self) -> tuple[int, ...]:
        """The CPUs on which to open an uncore PMU; empty for any other."""
        return () if self.is_core else self._cpu_list("cpumask")

    @cached_property
    def is_core(self) -> bool:
        return self.name in ("cpu", "cpum_cf", "cpu_core", "cpu_atom") or os.path.exists(self.folder / "cpus")

    @cached_property
    def identifier(self) -> str:
        return read_value(self.folder / "identifier") or ""

    @cached_property
    def terms(self) -> Mapping[str, str]:
        """Each term that the PMU takes, with its bit ranges as the file in format/ gives them."""
        folder = self.folder / "format"
        return {name.lower(): read_value(folder / name) or "" for name in list_folder(folder)}

    @cached_property
    def alias_names(self) -> Mapping[str, str]:
        """The PMU's named events: each name in lower case, with its file's name in events/."""
        names = list_folder(self.folder / "events")
        return {name.lower(): name for name in names if not name.endswith(_SIDE_FILES)}

    def field(self, term: str) -> Field | None:
        if term not in self.terms:
            return None
        with suppress(ValueError):
            if found := re.fullmatch(r"(config[1-4]?):(.+)", self.terms[term], re.DOTALL):
                return Field(found[1], parse_ranges(found[2], 63))
        raise self._damaged(f"format/{term}", "bit ranges such as config:0-7")

    def alias(self, name: str) -> Alias | None:
        if (file := self.alias_names.get(name.lower())) is None:
            return None
        events = self.folder / "events"
        try:
            scale = float(read_value(events / f"{file}.scale") or 1)
        except ValueError:
            scale = 0.0
        if not 0 < scale < float("inf"):
            raise self._damaged(f"events/{file}.scale", "a positive number")
        if not (terms := read_value(events / file)):
            raise self._damaged(f"events/{file}", "terms such as event=0x3c")
        return Alias(name.lower(), terms, scale, read_value(events / f"{file}.unit") or "")

    def _cpu_list(self, file: str) -> tuple[int, ...]:
        try:
            return parse_ranges(read_value(self.folder / file) or "")
        except ValueError:
            raise self._damaged(file, "a list of CPUs such as 0-3,8") from None

    def _damaged(self, file: str, wanted: str) -> PmuError:
        return PmuError(f"{self.folder / file} should hold {wanted}. Copy the folder again from {DEVICES}.")


def read_pmus(folder: Path) -> tuple[Pmu, ...]:
    """The PMUs in a folder, in natural order: uncore_imc_2 comes before uncore_imc_10."""
    names = [name for name in list_folder(folder) if os.path.exists(folder / name / "type")]
    names.sort(key=lambda name: (name != "cpu_core", re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name)))
    return tuple(Pmu(folder / name) for name in names)


def in_family(family: str, device: str) -> bool:
    """Whether a device is one of those that a name stands for.

    `uncore_imc` and `imc` cover uncore_imc_0 but not uncore_imc_free_running_0, `uncore_imc_1` does not cover
    uncore_imc_10, and a table's `hisi_sccl,ddrc` covers hisi_sccl3_ddrc1.
    """
    family, device = family.lower(), device.lower()
    if any(wildcard in family for wildcard in "*?["):
        return fnmatchcase(device, family) or fnmatchcase(device, f"uncore_{family}")
    stem = "[0-9]*_".join(map(re.escape, family.removeprefix("uncore_").split(",")))
    number = "" if family[-1:].isdigit() else "[0-9]*"
    return re.fullmatch(rf"(uncore_)?{stem}{number}(_[0-9]+|_[0-9a-f]{{3,}})*", device) is not None


def families(pmus: Iterable[Pmu]) -> list[str]:
    """The devices' names without their last numbers."""
    return list(dict.fromkeys(re.sub(r"(_[0-9a-f]{5,}|[_0-9])+$", "", pmu.name) for pmu in pmus))
