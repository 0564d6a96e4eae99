"""The machine that a session was recorded on, with the settings that move its figures."""

import functools
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

_CPUS = Path("/sys/devices/system/cpu")
_CPUINFO = Path("/proc/cpuinfo")


def _text(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None


def _integer(path: Path) -> int | None:
    text = _text(path) or ""
    return int(text) if re.fullmatch(r"-?\d+", text) else None


@functools.cache
def architecture() -> str:
    return platform.machine()


@functools.cache
def cpu_model() -> str:
    """The same on every machine with this CPU. A CPU with several kinds of core names each."""
    return cpu_model_in(_text(_CPUINFO) or "") or platform.processor() or architecture()


def cpu_model_in(cpuinfo: str) -> str:
    models = set()
    for block in cpuinfo.split("\n\n"):
        pairs = (line.partition(":") for line in block.splitlines())
        fields = {name.strip(): " ".join(value.split()) for name, _, value in pairs}
        if "CPU part" in fields:
            models.add(f"Arm implementer {fields.get('CPU implementer')} part {fields['CPU part']}")
        elif "cpu family" in fields:
            # Hypervisors give many generations one name, so the numbers are needed too.
            name = fields.get("model name") or fields.get("vendor_id")
            models.add(f"{name} (family {fields['cpu family']}, model {fields.get('model')})")
        elif name := fields.get("model name") or fields.get("cpu") or fields.get("uarch"):
            models.add(name)
    return " + ".join(sorted(models))


def _governor() -> str | None:
    governors = {_text(path) for path in _CPUS.glob("cpufreq/policy*/scaling_governor")}
    return ", ".join(sorted(filter(None, governors))) or None


def _turbo() -> bool | None:
    if (disabled := _integer(_CPUS / "intel_pstate/no_turbo")) is not None:
        return not disabled
    boost = _integer(_CPUS / "cpufreq/boost")
    return None if boost is None else bool(boost)


def _huge_pages() -> str | None:
    chosen = re.search(r"\[(\w+)\]", _text(Path("/sys/kernel/mm/transparent_hugepage/enabled")) or "")
    return chosen[1] if chosen else None


def describe_machine() -> dict[str, Any]:
    """Plain data for JSON. What this system does not have, or does not tell, is left out."""
    smt = _integer(_CPUS / "smt/active")
    description = {
        "host": platform.node(),
        "system": platform.system(),
        "kernel": platform.release(),
        "architecture": architecture(),
        "cpu": cpu_model(),
        "cpus": os.cpu_count(),
        "python": f"{platform.python_implementation()} {sys.version.split()[0]}",
        "governor": _governor(),
        "turbo": _turbo(),
        "smt": None if smt is None else bool(smt),
        "huge_pages": _huge_pages(),
        "nmi_watchdog": _integer(Path("/proc/sys/kernel/nmi_watchdog")),
        "perf_event_paranoid": _integer(Path("/proc/sys/kernel/perf_event_paranoid")),
    }
    return {name: value for name, value in description.items() if value is not None}
