"""Describes this machine, with the settings that affect measurements, and reads the kernel's files."""

import functools
import platform
import re
from pathlib import Path
from typing import Any

from pytest_pmu.unpatched import open, os, sys

_CPUS = Path("/sys/devices/system/cpu")
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def read_value(path: Path, limit: int = 65_536) -> str | None:
    """The text of a kernel file, or None if it cannot be read. A negative `limit` reads all of it."""
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode("utf-8", "replace").lstrip("\ufeff").strip()
    except OSError:
        return None


def fields_in(text: str) -> dict[str, str]:
    """The first value of each name in lines of "name : value", as /proc/cpuinfo has them."""
    pairs = (line.partition(":") for line in reversed(text.splitlines()))
    return {name.strip(): " ".join(value.split()) for name, _, value in pairs}


def _integer(path: Path) -> int | None:
    text = read_value(path) or ""
    return int(text) if re.fullmatch(r"-?\d+", text) else None


@functools.cache
def architecture() -> str:
    return platform.machine()


@functools.cache
def cpu_model() -> str:
    """A name that is equal on every machine with this CPU. With several kinds of core, it names each."""
    return cpu_model_in(read_value(Path("/proc/cpuinfo"), -1) or "") or platform.processor() or architecture()


def cpu_model_in(cpuinfo: str) -> str:
    models = set()
    for fields in map(fields_in, cpuinfo.split("\n\n")):
        if "CPU part" in fields:
            models.add(f"Arm implementer {fields.get('CPU implementer')} part {fields['CPU part']}")
        elif "cpu family" in fields:
            # Hypervisors give many generations one name, so the numbers are needed too.
            name = fields.get("model name") or fields.get("vendor_id")
            models.add(f"{name} (family {fields['cpu family']}, model {fields.get('model')})")
        elif name := fields.get("model name") or fields.get("cpu") or fields.get("uarch"):
            models.add(name)
    return " + ".join(sorted(models))


def _turbo() -> bool | None:
    if (disabled := _integer(_CPUS / "intel_pstate/no_turbo")) is not None:
        return not disabled
    boost = _integer(_CPUS / "cpufreq/boost")
    return None if boost is None else bool(boost)


def describe_machine() -> dict[str, Any]:
    """Facts about this machine, ready for JSON. Those that the system does not give are left out."""
    smt = _integer(_CPUS / "smt/active")
    governors = {read_value(path) for path in _CPUS.glob("cpufreq/policy*/scaling_governor")}
    huge_pages = re.search(r"\[(\w+)\]", read_value(_HUGE_PAGES) or "")
    description = {
        "host": platform.node(),
        "system": platform.system(),
        "kernel": platform.release(),
        "architecture": architecture(),
        "cpu": cpu_model(),
        "cpus": os.cpu_count(),
        "python": f"{platform.python_implementation()} {sys.version.split()[0]}",
        "governor": ", ".join(sorted(filter(None, governors))) or None,
        "turbo": _turbo(),
        "smt": None if smt is None else bool(smt),
        "huge_pages": huge_pages and huge_pages[1],
        "nmi_watchdog": _integer(Path("/proc/sys/kernel/nmi_watchdog")),
        "perf_event_paranoid": _integer(Path("/proc/sys/kernel/perf_event_paranoid")),
    }
    return {name: value for name, value in description.items() if value is not None}
