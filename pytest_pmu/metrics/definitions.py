"""Which formula a metric's name stands for: the user's, a vendor's or a built-in one."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import starmap

from pytest_pmu.errors import SpecError
from pytest_pmu.events import generic
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Definition
from pytest_pmu.events.names import identity, split_modifiers
from pytest_pmu.events.terms import RAW_CODE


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
"""Metrics over generic events, which mean the same on every CPU."""
_BUILT_IN = {definition.name.lower(): definition for definition in BUILT_IN}
_QUALIFIED = re.compile(r"([\w,]+)[/@](.+)[/@]")
_WITH_PARAMETER = re.compile(r"(.+)_([0-9]{1,9})")


class Definitions:
    def __init__(self, events: EventCatalog, formulas: Mapping[str, str]) -> None:
        self.events = events
        self._own = {each.name.lower(): each for each in starmap(_checked, formulas.items())}

    def own(self, name: str) -> Definition | None:
        """The user's or the built-in metric of this name. It never loads a vendor's tables."""
        return self._own.get(name.lower()) or _BUILT_IN.get(name.lower())

    def find(self, name: str, within: Definition | None = None) -> Definition | None:
        name = name.lower()
        if within and within.vendor:
            # A table is a whole: a user's metric of the same name must not change what its formulas mean.
            return None if generic.find(name) else self._of_vendor(name, within.pmu)
        if name in self._own:
            return self._own[name]
        if self._is_plainly_an_event(name):
            return None
        if name in _BUILT_IN and not self.events.vendor.tables:
            return _BUILT_IN[name]  # or `IPC` would change with the perf that happens to be installed
        return self._of_vendor(name, "") or _BUILT_IN.get(name)

    def every(self) -> list[Definition]:
        unknown_devices = not self.events.devices.are_known
        vendor = [
            n
            for n, each in self.events.vendor.metrics.items()
            if unknown_devices or self.events.vendor.fits(each)
        ]
        names = dict.fromkeys([*self._own, *_BUILT_IN, *vendor])
        return [definition for name in names if (definition := self.find(name))]

    def group(self, name: str) -> list[Definition]:
        def members(among: Iterable[Definition]) -> list[Definition]:
            return [each for each in among if name.lower() in map(str.lower, each.groups)]

        portable = members(BUILT_IN)
        if portable and not self.events.vendor.tables:
            return [self._own.get(each.name.lower(), each) for each in portable]
        return members(self.events.vendor.metrics.values()) or portable

    def expand(self, name: str) -> list[Definition]:
        """The metric of this name, or else the members of the group of this name."""
        return [definition] if (definition := self.find(name)) else self.group(name)

    def names(self) -> list[str]:
        return [name for definition in self.every() for name in (definition.name, *definition.groups)]

    def is_known(self, name: str, taken: Collection[str] = ()) -> bool:
        """Whether it names an event or a metric. `taken` has the identities of further events."""
        base = split_modifiers(name)[0]
        if self._is_portable(name, taken) or self.events.named.is_kernel_alias(base):
            return True
        # `page-faults-minor-faults` is a subtraction, and no reason to load the vendor's names.
        if any(self._is_portable(name[:at], taken) for at, character in enumerate(name) if character == "-"):
            return False
        if ":" in base and "-" not in base:
            return True
        return self.events.named.knows(base) or self.find(name) is not None

    def _is_portable(self, name: str, taken: Collection[str]) -> bool:
        base = split_modifiers(name)[0]
        is_event = generic.find(base) or RAW_CODE.fullmatch(base) or identity(name) in taken
        return bool(is_event or self.own(name))

    def _of_vendor(self, name: str, pmu: str) -> Definition | None:
        if qualified := _QUALIFIED.fullmatch(name):
            definition = self._of_vendor(qualified[2], qualified[1])
            return definition if definition and definition.pmu == qualified[1] else None
        metrics = self.events.vendor.metrics
        if definition := metrics.get(f"{pmu}/{name}/") or metrics.get(name):
            return definition
        # As in perf, NAME_3 is the metric whose events have 3 for their `?`.
        numbered = _WITH_PARAMETER.fullmatch(name)
        if numbered and (template := metrics.get(numbered[1])) and "?" in template.formula:
            formula = template.formula.replace("?", numbered[2])
            return template._replace(name=f"{template.name}_{numbered[2]}", formula=formula)
        return None

    def _is_plainly_an_event(self, name: str) -> bool:
        base = split_modifiers(name)[0]
        if generic.find(base) or RAW_CODE.fullmatch(base) or any(sign in name for sign in "(:="):
            return True
        qualified = _QUALIFIED.fullmatch(name)
        return not self.events.vendor.tables and self.events.named.in_sysfs(
            qualified[2] if qualified else name
        )


def _checked(name: str, formula: str) -> Definition:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise SpecError(f"a metric's name must be a word such as 'mpki', not {name!r:.80}.")
    if not isinstance(formula, str):
        raise SpecError(f"the formula of the metric {name!r} must be a string, not {formula!r:.80}.")
    # `llc` or `node` alone is a cache event to perf, but nobody who picks such a name means that.
    if (event := generic.find(name)) and (event.type != generic.HW_CACHE or "-" in name):
        raise SpecError(f"{name!r} is an event, so it cannot name a metric. Choose another name.")
    return Definition(name, formula)


def formulas_in(lines: Iterable[str], setting: str) -> dict[str, str]:
    """Parse lines of NAME = FORMULA. `setting` names their origin in error messages."""
    formulas = {}
    for line in lines:
        name, equals, formula = line.partition("=")
        if not equals or not name.strip():
            raise SpecError(f"each line of {setting} is NAME = FORMULA.", line, 0, len(line))
        formulas[name.strip()] = formula.strip()
    return formulas
