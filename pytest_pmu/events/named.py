"""Looks up the events that a PMU defines: `pmu/terms/`, names from sysfs, and vendors' names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events import generic
from pytest_pmu.events.devices import REAL_FAMILY, Devices, belongs_to
from pytest_pmu.events.event import Encoding, Event, EventSource
from pytest_pmu.events.syntax import Term, Word, parse_terms
from pytest_pmu.events.sysfs import Alias, Pmu, families
from pytest_pmu.events.terms import encode_alias, encode_terms, is_setting
from pytest_pmu.events.vendor.catalog import VendorCatalog
from pytest_pmu.machine import architecture
from pytest_pmu.model import Kind

_KERNEL_SOURCES: dict[int, EventSource] = {
    generic.SOFTWARE: "software",
    generic.TRACEPOINT: "tracepoint",
    generic.BREAKPOINT: "breakpoint",
}
# Names that the kernel gives on the CPUs that have them, and that vendors' formulas rely on.
_KERNEL_ALIASES = {
    "tsc": "msr",
    **dict.fromkeys(
        ("slots", "mem-loads", "mem-stores", "cycles-t", "cycles-ct", "tx-start", "el-start"), ""
    ),
    **{f"topdown-{share}": "" for share in ("retiring", "bad-spec", "fe-bound", "be-bound")},
    **{f"topdown-{share}": "" for share in ("heavy-ops", "br-mispredict", "fetch-lat", "mem-bound")},
}
# These count retired instructions or branches, and so repeat exactly.
_EXACT = frozenset(
    {
        *("instructions", "branches", "branch-instructions"),
        *("inst_retired.any", "inst_retired.any_p", "inst_retired.prec_dist", "br_inst_retired.all_branches"),
        *("instruction_retired", "instructions_retired", "branch_instructions_retired"),
        *("ex_ret_instr", "ex_ret_brn", "retired_instructions", "retired_branch_instructions"),
        *("inst_retired", "br_retired"),
        *("pm_inst_cmpl", "pm_run_inst_cmpl"),
    }
)
_NO_DIGITS = str.maketrans("", "", "0123456789")


class UnknownEvent(SpecError):
    """A name that is no event's. Within a formula it may have been meant as a metric or a number."""


class NamedEvents:
    """The events that it returns lack `name`, `spec` and modifiers, which `EventCatalog` adds."""

    def __init__(self, devices: Devices, vendor: VendorCatalog) -> None:
        self._devices = devices
        self._vendor = vendor

    def in_sysfs(self, name: str) -> bool:
        return any(name.lower() in pmu.alias_names for pmu in self._devices.pmus)

    def is_kernel_alias(self, name: str) -> bool:
        return name.lower() in _KERNEL_ALIASES or self.in_sysfs(name)

    def knows(self, name: str) -> bool:
        return self.is_kernel_alias(name) or bool(self._vendor.lookup(name))

    def names(self) -> Iterator[str]:
        yield from (event.name for event in generic.EVERY)
        yield from generic.ALIASES
        for pmu in self._devices.pmus:
            yield from pmu.alias_names
        yield from (alias.name for alias in self._vendor.events)

    def bare(self, name: Word, terms: Sequence[Term]) -> Event | None:
        """The event for a name without a PMU, such as `inst_retired.any`. It sums every PMU that has it."""
        found = self._having(name.text, self._devices.pmus)
        found = [(pmu, alias) for pmu, alias in found if pmu.is_core] or found
        if not found:
            return self._without_device(name, terms)
        kinds = families(pmu for pmu, _ in found)
        if not found[0][0].is_core and len({kind.translate(_NO_DIGITS) for kind in kinds}) > 1:
            choices = " or ".join(f"{kind}/{name.text}/" for kind in kinds)
            raise name.error(f"different kinds of device have an event {name.text!r}. Write {choices}.")
        return self._encode(found, name, terms)

    def on_pmu(self, family: Word, terms: Sequence[Term]) -> Event | None:
        """The event for `cpu/event=0x3c/` or `uncore_imc/cas_count_read/`. None if `family` is no PMU."""
        pmus = self._devices.named(family.text)
        wider = self._devices.with_prefix(family.text)
        name, settings = _split(terms, next(iter(pmus or wider), None))
        if name and (found := self._having(name.text, pmus)):
            return self._encode(found, name, settings)
        if name and pmus and all(pmu.is_core for pmu in pmus) and (known := generic.find(name.text)):
            return _generic_on(pmus, known, name, settings)
        exact = any(pmu.name == family.text.lower() for pmu in pmus)
        if name and not exact and (found := self._having(name.text, wider)):
            return self._encode(found, name, settings)
        if not pmus:
            absent = _absent(family.text.lower(), name.text if name else "")
            return absent if self._is_pmu(family.text) else None
        if name and name.text.lower() in _KERNEL_ALIASES:
            return _absent(pmus[0].name, reason=f"{pmus[0].name} has no {name.text.lower()} here")
        if name:
            known_here = [*pmus[0].alias_names, *pmus[0].terms]
            known_here += [alias.name for alias in self._vendor.events if belongs_to(alias, pmus[0])]
            nearest = did_you_mean(name.text, known_here)
            nearest = nearest or f" `pytest-pmu list {pmus[0].name}` shows its events."
            raise name.error(f"unknown event or term {name.text!r} for the PMU {family.text!r}.{nearest}")
        return self.build([(pmu, encode_terms({}, settings, pmu)) for pmu in pmus])

    def raw(self, encodings: tuple[Encoding, ...]) -> Event:
        """The event for a core PMU's own code, such as `r00c0`."""
        kind = _kind_of_code(encodings[0].attr["config"], encodings[0].pmu)
        return Event("hardware", kind, encodings=encodings)

    def build(self, encoded: Sequence[tuple[Pmu, dict[str, int]]]) -> Event:
        """The event that sums these PMUs, each with its perf_event_attr fields."""
        first, config = encoded[0][0], encoded[0][1].get("config", 0)
        hybrid = len(self._devices.cores) > 1
        encodings = tuple(
            Encoding(attr | {"type": pmu.type}, pmu.name, pmu.cpus if hybrid and pmu.is_core else pmu.cpumask)
            for pmu, attr in encoded
        )
        if first.type == generic.SOFTWARE and (known := generic.BY_NUMBER.get((first.type, config))):
            return Event("software", known.kind, known.name, encodings, unit=known.unit)
        if first.is_core:
            return Event("hardware", _kind_of_code(config, first.name), encodings=encodings)
        source = _KERNEL_SOURCES.get(first.type) or ("uncore" if first.cpumask else "device")
        return Event(source, encodings=encodings)

    def unknown(self, name: Word, *, as_pmu: bool = False) -> SpecError:
        if not as_pmu:
            problem = f"unknown event {name.text[:80]!r}.{self.advice(name.text)}"
            return UnknownEvent(*name.error(problem).args)
        pmus = [*families(self._devices.pmus), *(pmu.name for pmu in self._devices.pmus)]
        return name.error(f"unknown PMU or event {name.text[:80]!r}.{self.advice(name.text, pmus)}")

    def advice(self, name: str, more: Iterable[str] = ()) -> str:
        """The hint that follows "unknown event" in an error, with a leading space."""
        nearest = did_you_mean(name, [*more, *self.names()])
        if gap := self._vendor.gap:
            return f"{nearest} {gap}"
        if not nearest and ("." in name or "_" in name):
            return " A vendor's name needs its CPU's tables: set pmu_tables, or install perf or libpfm4."
        return nearest or " `pytest-pmu list` shows the known ones."

    def _without_device(self, name: Word, terms: Sequence[Term]) -> Event | None:
        """The event for a known name whose PMU is not in sysfs. None if the name is unknown."""
        if not (aliases := self._vendor.lookup(name.text)):
            if (family := _KERNEL_ALIASES.get(name.text.lower())) is None:
                return None
            return _absent(family, reason=f"no PMU of this machine has {name.text.lower()}")
        if aliases[0].type != generic.RAW or self._devices.cores:
            return _absent(aliases[0].pmu, name.text)
        # The kernel may take a raw code all the same, and if not, its answer tells why.
        attr = encode_terms({"type": generic.RAW}, (*parse_terms(aliases[0].terms), *terms), None)
        return Event("hardware", _kind_of_name(name.text), encodings=(Encoding(attr),))

    def _is_pmu(self, name: str) -> bool:
        if REAL_FAMILY.match(name):
            return True
        stem = name.lower().rstrip("_0123456789")
        return any(alias.pmu.removeprefix("uncore_") == stem for alias in self._vendor.events if alias.pmu)

    def _having(self, name: str, pmus: Sequence[Pmu]) -> list[tuple[Pmu, Alias]]:
        """Those of `pmus` that have the event. Vendors' names load slowly, so sysfs is asked first."""
        if not pmus:
            return []
        if found := [(pmu, alias) for pmu in pmus if (alias := pmu.alias(name))]:
            return found
        aliases = self._vendor.lookup(name)
        return [
            (pmu, alias) for pmu in pmus if (alias := next((a for a in aliases if belongs_to(a, pmu)), None))
        ]

    def _encode(self, found: Sequence[tuple[Pmu, Alias]], name: Word, terms: Sequence[Term]) -> Event:
        event = self.build([(pmu, encode_alias(alias, pmu, terms, name)) for pmu, alias in found])
        if not event.generic:
            event = replace(event, unit=found[0][1].unit, scale=found[0][1].scale)
        if doubts := [alias.doubt for _, alias in found if alias.doubt]:
            return replace(event, encodings=(), unavailable=doubts[0])
        filtered = any(term.key.text.lower() in found[0][0].terms for term in terms)
        if event.source == "hardware" and _kind_of_name(name.text) == "exact" and not filtered:
            return replace(event, kind="exact")
        return event


def _split(terms: Sequence[Term], pmu: Pmu | None) -> tuple[Word | None, list[Term]]:
    """Separate the term that names an event, if there is one, from the terms that are settings."""
    for index, (key, value) in enumerate(terms):
        name = key if not is_setting(terms[index], pmu) else None
        if key.text.lower() == "event" and value and value.text[0].isalpha():
            name = value
        if name:
            return name, [*terms[:index], *terms[index + 1 :]]
    return None, list(terms)


def _generic_on(pmus: Sequence[Pmu], known: generic.Generic, name: Word, terms: Sequence[Term]) -> Event:
    """A generic event on chosen cores, as in `cpu_core/cycles/`. Config's upper half names the PMU."""
    if known.source != "hardware" or known.type is None:
        raise name.error(f"{known.name} is not an event of the CPU. Write it without the PMU's name.")
    encodings = []
    for pmu in pmus:
        config = known.config | (pmu.type << generic.PMU_TYPE_SHIFT if pmu.name != "cpu" else 0)
        attr = encode_terms({"type": known.type, "config": config}, terms, None)
        encodings.append(Encoding(attr, pmu.name, pmu.cpus))
    return Event("hardware", known.kind, encodings=tuple(encodings))


def _absent(family: str, name: str = "", reason: str = "") -> Event:
    """An event that is spelt correctly and that this machine cannot count."""
    reason = reason or (
        f"this machine has no {f'{family!r} PMU' if family else 'PMU for its CPU'}. "
        "Run on one that has; `pytest-pmu doctor` says what this one can count"
    )
    if not family or family.startswith(("cpu", "armv")):
        return Event("hardware", _kind_of_name(name), unavailable=reason)
    return Event("device" if family == "msr" else "uncore", unavailable=reason)


def _kind_of_name(name: str) -> Kind:
    return "exact" if name.lower().rpartition("::")[2].replace(":", ".") in _EXACT else "varying"


def _kind_of_code(config: int, pmu: str) -> Kind:
    """Whether a core PMU's raw code repeats exactly. An empty `pmu` stands for this machine's."""
    if pmu.startswith("arm") or (not pmu and architecture().startswith(("aarch64", "arm"))):
        return "exact" if config in (0x08, 0x21) else "varying"
    return "exact" if config == 0xC0 and architecture() in ("x86_64", "i686") else "varying"
