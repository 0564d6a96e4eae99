"""Tells whether two event names mean the same count, from their text alone and without reading a file."""

import re
from functools import lru_cache

from pytest_pmu.events import generic
from pytest_pmu.events.modifiers import are_modifiers
from pytest_pmu.events.syntax import WRAPPED

_CHANGES_THE_COUNT = frozenset("ukhIGHR")
_PART = re.compile(r"(test|first-test|setup|import)\((.*)\)")
_KERNEL_ONLY = {"context-switches", "cpu-migrations", "cgroup-switches", "syscalls"}


def wrapped_name(name: str) -> tuple[str, str]:
    """("first", "cycles") for `first(cycles)`, and ("", "cycles") for `cycles`."""
    found = WRAPPED.fullmatch(name)
    return (found[1].lower(), found[2].strip()) if found else ("", name)


def part_and_figure(name: str) -> tuple[str, str]:
    """As `wrapped_name`, and also ("import", "cpu-time") for a part of a test that no marker can name."""
    found = _PART.fullmatch(name)
    return (found[1], found[2]) if found else wrapped_name(name)


def split_modifiers(name: str) -> tuple[str, str]:
    """The name and its modifiers: ("cycles", "u") for `cycles:u`, ("msr/tsc/", "u") for `msr/tsc/u`."""
    cut = max(name.rfind(":"), name.rfind("/"))
    if cut > 0 and are_modifiers(name[cut + 1 :]):
        return name[: cut + 1].removesuffix(":"), name[cut + 1 :]
    return name, ""


@lru_cache(maxsize=4096)
def identity(name: str) -> str:
    """A key that `faults`, `Page-Faults` and `page-faults:u` share, and `page-faults:k` does not."""
    wrapper, inner = wrapped_name(name.strip())
    if wrapper:
        return f"{wrapper}({identity(inner)})"
    base, modifiers = split_modifiers(inner)
    letters = "".join(sorted(_CHANGES_THE_COUNT.intersection(modifiers)))
    if base.lower().startswith("calls") and "(" in base:
        base = f"calls({base.partition('(')[2].rstrip(')').strip()})"
    elif known := generic.find(base):
        base = known.name
    else:
        base = "".join(base.lower().split())
    if letters == "u" and base not in _KERNEL_ONLY and ":" not in base:
        letters = ""  # which is the default, except for tracepoints
    return f"{base}:{letters}" if letters else base


def is_time(name: str) -> bool:
    return unit_of(name) == "ns"


def unit_of(name: str) -> str:
    """Empty for a plain count, and for a name that is not the same on every machine."""
    known = generic.find(split_modifiers(part_and_figure(name)[1])[0])
    return known.unit if known else ""
