"""Turns text in the syntax of `perf stat -e` into the events that it names on one machine."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events import generic, modifiers
from pytest_pmu.events.devices import Devices
from pytest_pmu.events.event import ONLY_BACKEND, ONLY_IN_TESTS, Encoding, Event, EventGroup
from pytest_pmu.events.names import wrapped_name
from pytest_pmu.events.syntax import WRAPPED, EventSyntax, Term, Word, parse_specs
from pytest_pmu.events.terms import RAW_CODE, encode_breakpoint, encode_terms, label_of, parse_number
from pytest_pmu.events.tracepoints import UNREADABLE, Tracepoints

if TYPE_CHECKING:  # most runs name only generic events
    from pytest_pmu.events.named import NamedEvents
    from pytest_pmu.events.vendor.catalog import VendorCatalog

_NUMERIC = re.compile(r"(0x[0-9a-f]+|[0-9]+):(0x[0-9a-f]+|[0-9]+)", re.IGNORECASE)
_SYMBOL = re.compile(r"(?:[^\s:]+:)?[^\s:]+")
_TRACEPOINT = re.compile(r"[\w*?\[\]!-]+:[\w*?\[\]!-]+")


class EventCatalog:
    """The events of this machine or, given `cpuid` or `sysfs`, of another. Files are read on first use."""

    def __init__(
        self, tables: Path | None = None, cpuid: str | None = None, sysfs: Path | None = None
    ) -> None:
        self.devices = Devices(sysfs, cpuid)
        self.tracepoints = Tracepoints()
        self._tables, self._cpuid = tables, cpuid
        self._parsed: dict[str, tuple[EventGroup, ...]] = {}

    @cached_property
    def vendor(self) -> "VendorCatalog":
        from pytest_pmu.events.vendor.catalog import VendorCatalog

        return VendorCatalog(self.devices, self._tables, self._cpuid)

    @cached_property
    def named(self) -> "NamedEvents":
        from pytest_pmu.events.named import NamedEvents

        return NamedEvents(self.devices, self.vendor)

    def parse(self, text: str) -> tuple[EventGroup, ...]:
        """The groups in a list such as "cycles,{branches,branch-misses}:u"."""
        if not isinstance(text, str):
            raise SpecError(f"an event is named by a string, such as 'instructions', not by {text!r:.80}.")
        if text not in self._parsed:
            self._parsed[text] = tuple(
                EventGroup(tuple(self._resolve(each, letters, each is members[0]) for each in members))
                for members, letters in parse_specs(text)
            )
        return self._parsed[text]

    def _resolve(self, syntax: EventSyntax, group_modifiers: Word, leader: bool) -> Event:
        head, terms, own, symbol = syntax
        if WRAPPED.fullmatch(head.text):
            return self._wrapped(head, group_modifiers)
        before, colon, last = head.text.rpartition(":")
        ends_in_modifiers = colon and terms is None and not symbol and modifiers.are_modifiers(last)
        # Among libpfm's attributes, `e` is the edge detector and not perf's "exclusive".
        if ends_in_modifiers and not (last == "e" and ":" in before and self.named.knows(head.text)):
            head, own = head.part(0, len(before)), head.part(len(before) + 1)
        letters = modifiers.combine(own, group_modifiers, leader=leader)

        event = _calls(symbol) if symbol else self._unmodified(head, terms)
        spec = event.spec or head.text.lower()
        if terms is not None:
            spec += f"/{','.join(map(str, terms))}/{letters}"
        elif letters:
            spec += f":{letters}"
        if event.source in (*ONLY_BACKEND, *ONLY_IN_TESTS, "tool") and set(letters) & set("khG"):
            raise head.error(f"{head.text} cannot be limited to the kernel or a guest. Remove the modifier.")
        fields = modifiers.attr_fields(letters)
        # Interrupts land in the kernel's share, so the same work no longer gives the same count.
        disturbed = event.source == "hardware" and ("k" in letters or "h" in letters)
        return replace(
            event,
            name=label_of(terms or ()) or spec,
            spec=spec,
            modifiers=letters,
            kind="varying" if disturbed else event.kind,
            encodings=tuple(replace(each, attr=_tidy({**each.attr, **fields})) for each in event.encodings),
        )

    def _wrapped(self, head: Word, group_modifiers: Word) -> Event:
        wrapper, spec = wrapped_name(head.text)
        if wrapped_name(spec)[0] or not spec or group_modifiers.text:
            raise head.error(f"{wrapper}() takes one event with its modifiers, as in {wrapper}(cycles:u).")
        inner, *others = (event for group in self.parse(spec) for event in group.events)
        if others or inner.source == "derived":
            raise head.error(f"{wrapper}() takes one event that each run counts, as in {wrapper}(cycles).")
        name, whole = f"{wrapper}({inner.name})", f"{wrapper}({inner.spec})"
        return Event("derived", generic=wrapper, name=name, spec=whole, unit=inner.unit, symbol=inner.spec)

    def _unmodified(self, head: Word, terms: Sequence[Term] | None) -> Event:
        given = terms or ()
        if known := generic.find(head.text):
            return self._generic(known, head, given)
        if raw := RAW_CODE.fullmatch(head.text):
            return self._numbered(generic.RAW, int(raw[1], 16), given)
        if numeric := _NUMERIC.fullmatch(head.text):
            type_, config = (parse_number(head.part(*numeric.span(n)), "the number") for n in (1, 2))
            if type_ >> 32:
                raise head.error("an event's type does not fit in 32 bits.")
            return self._numbered(type_, config, given)
        if head.text.lower().startswith("mem:"):
            attr = encode_terms(encode_breakpoint(head), given, None)
            return Event("breakpoint", "exact", encodings=(Encoding(attr, "breakpoint"),))
        if ":" in head.text:
            return self._with_colon(head, given)
        if terms is not None and (event := self.named.on_pmu(head, terms)):
            return event
        if event := self.named.bare(head, given):
            return event
        raise self.named.unknown(head, as_pmu=terms is not None)

    def _generic(self, known: generic.Generic, head: Word, terms: Sequence[Term]) -> Event:
        event = Event(known.source, known.kind, known.name, unit=known.unit)
        if known.source == "derived":
            return replace(event, symbol="instructions")
        if known.name == "syscalls":
            found = self._tracepoint("raw_syscalls:sys_enter", terms)
            if found is None:
                return replace(event, unavailable="this kernel was built without system-call tracepoints")
            return replace(event, encodings=found.encodings, unavailable=found.unavailable)
        attr = encode_terms({"type": known.type or 0, "config": known.config}, terms, None)
        if attr["config"] != known.config:
            raise head.error(
                f"config= would turn {known.name} into another event. Write TYPE:CONFIG instead."
            )
        return event if known.type is None else replace(event, encodings=self._on_each_core(attr))

    def _numbered(self, type_: int, config: int, terms: Sequence[Term]) -> Event:
        attr = encode_terms({"type": type_, "config": config}, terms, None)
        if known := generic.BY_NUMBER.get((type_, attr["config"])):
            return Event(known.source, known.kind, known.name, self._on_each_core(attr), unit=known.unit)
        if type_ == generic.RAW:
            return self.named.raw(self._on_each_core(attr))
        if type_ in (generic.HARDWARE, generic.HW_CACHE):
            return Event("hardware", encodings=self._on_each_core(attr))
        for pmu in self.devices.pmus:
            if pmu.type == type_:
                return self.named.build([(pmu, attr)])
        return Event("device", encodings=(Encoding(attr),))

    def _on_each_core(self, attr: dict[str, int]) -> tuple[Encoding, ...]:
        if attr["type"] == generic.SOFTWARE:
            return (Encoding(attr, "software"),)
        cores = self.devices.cores
        names_its_pmu = attr["type"] != generic.RAW and attr["config"] >> generic.PMU_TYPE_SHIFT
        if len(cores) < 2 or names_its_pmu:
            return (Encoding(attr, cores[0].name if len(cores) == 1 else ""),)
        if attr["type"] == generic.RAW:
            return tuple(Encoding({**attr, "type": pmu.type}, pmu.name, pmu.cpus) for pmu in cores)
        configs = {pmu: attr["config"] | pmu.type << generic.PMU_TYPE_SHIFT for pmu in cores}
        return tuple(Encoding(attr | {"config": configs[pmu]}, pmu.name, pmu.cpus) for pmu in cores)

    def _with_colon(self, head: Word, terms: Sequence[Term]) -> Event:
        """Resolve a name with a colon: a tracepoint, libpfm's syntax, or an event with a bad modifier."""
        first, _, rest = head.text.partition(":")
        is_tracepoint = _TRACEPOINT.fullmatch(head.text) is not None
        if is_tracepoint and self.tracepoints.folder and (event := self._tracepoint(head.text, terms)):
            return event
        is_generic = first.lower() != "syscalls" and (generic.find(first) or RAW_CODE.fullmatch(first))
        if not is_generic and (event := self.named.bare(head, terms)):
            return event
        is_known = is_generic or (rest and self.named.in_sysfs(first))
        # Without tracefs any `a:b` passes for a tracepoint, and `cyclse:U` would be skipped, not refused.
        like_modifiers = modifiers.are_modifiers(rest.lower()) or (len(rest) == 1 and rest.isalpha())
        if is_known or ("." in first and self.named.knows(first)) or (first and like_modifiers):
            raise _bad_modifier(head.part(len(first) + 1))
        if is_tracepoint:
            if event := self._tracepoint(head.text, terms):
                return event
            nearest = did_you_mean(head.text, self.tracepoints.names(first) or self.tracepoints.names())
            raise head.error(f"no tracepoint matches {head.text!r}.{nearest}")
        before = head.text.rpartition(":")[0]
        if _TRACEPOINT.fullmatch(before):
            raise _bad_modifier(head.part(len(before) + 1))
        raise self.named.unknown(head)

    def _tracepoint(self, pattern: str, terms: Sequence[Term]) -> Event | None:
        system, _, name = pattern.lower().partition(":")
        attr = encode_terms({"type": generic.TRACEPOINT}, terms, None)
        event = Event("tracepoint", "exact" if system in ("syscalls", "raw_syscalls") else "varying")
        numbers = [self.tracepoints.number(found) for found in self.tracepoints.names(system, name)]
        if self.tracepoints.folder is None or None in numbers:
            return replace(event, unavailable=UNREADABLE)
        encodings = tuple(Encoding({**attr, "config": number or 0}, "tracepoint") for number in numbers)
        return replace(event, encodings=encodings) if encodings else None


def _calls(symbol: Word) -> Event:
    text = symbol.source[symbol.start : symbol.start + len(symbol.text)].strip()
    if not _SYMBOL.fullmatch(text) or not text.isprintable():
        raise symbol.error(
            "calls() takes a symbol, as in calls(malloc) or calls(libfoo.so:parse). Mangle C++ names."
        )
    return Event("calls", "exact", spec=f"calls({text})", symbol=text)


def _bad_modifier(word: Word) -> SpecError:
    try:
        modifiers.combine(word, Word(""), leader=True)
    except SpecError as error:
        return error
    return word.error("modifiers go last, in one piece, as in cycles:uk or cycles/period=1000/uk.")


def _tidy(attr: Mapping[str, int]) -> dict[str, int]:
    return {"type": 0, "config": 0} | {field: value for field, value in attr.items() if value}
