"""Turns `term=value` pairs, and a breakpoint's `mem:ADDRESS`, into perf_event_attr fields."""

import re
import struct
from collections.abc import Iterable, Sequence

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.generic import BREAKPOINT
from pytest_pmu.events.syntax import Term, Word, parse_terms
from pytest_pmu.events.sysfs import Alias, Field, Pmu

RAW_CODE = re.compile(r"r(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,32}|[0-9]{1,32}")
_WORDS = {word: Field(word, tuple(range(64))) for word in ("config", "config1", "config2", "config3")}
# These shape perf's own output or its samples, and change no count.
_OF_OUTPUT = {"name", "metric-id", "percore"}
_WITHOUT_EFFECT = _OF_OUTPUT | {"time", "call-graph", "stack-size", "max-stack", "inherit", "no-overwrite"}
_UNSUPPORTED = {
    "no-inherit": "Use threads=False and children=False instead.",
    "cpu": "Use cpus= or affinity= instead.",
    **dict.fromkeys(("branch_type", "overwrite", "nr", "aux-output", "aux-sample-size"), "Leave it out."),
}
_COMMON = _WORDS.keys() | {"period", "freq"} | _WITHOUT_EFFECT
_BREAKPOINT_PARTS = re.compile(r"mem:(\w+)(?:/([0-9]+))?(?::([rwx]+))?", re.IGNORECASE)
_ACCESS = {"r": 1, "w": 2, "x": 4}
_DATA_LENGTH = 4


def parse_number(word: Word, what: str) -> int:
    if not _NUMBER.fullmatch(word.text):
        raise word.error(f"{what} must be a whole number, in decimal or as 0x…, not {word.text!r}.")
    number = int(word.text, 16 if "x" in word.text.lower() else 10)
    if number >> 64:
        raise word.error(f"{what} does not fit in 64 bits.")
    return number


def label_of(terms: Iterable[Term]) -> str | None:
    """The name that a `name=` term gives the event, or None."""
    label = None
    for key, value in terms:
        if key.text.lower() == "name":
            label = value.text.strip("'").strip() if value else ""
            if not label or not label.isprintable():
                raise (value or key).error("name= needs the name to report the event under.")
    return label


def is_setting(term: Term, pmu: Pmu | None) -> bool:
    """Whether the term sets something. One that does not may be the name of an event."""
    key = term.key.text.lower()
    if term.value is not None or key in _COMMON or key in _UNSUPPORTED:
        return True
    return pmu is not None and (key in pmu.terms or bool(RAW_CODE.fullmatch(key) and not pmu.alias(key)))


def encode_alias(alias: Alias, pmu: Pmu, given: Sequence[Term], where: Word) -> dict[str, int]:
    """A named event's perf_event_attr fields. A term in `given` replaces the event's own."""
    replaced = {term.key.text.lower() for term in given}
    try:
        # A table's period is a hint for `perf record`, not a part of the event.
        own = [t for t in parse_terms(alias.terms) if t.key.text.lower() not in {*replaced, "period"}]
        attr = encode_terms({}, own, pmu)
    except SpecError as error:
        raise where.error(f"{alias.name} is {pmu.name}/{alias.terms}/, and {error.problem}") from None
    return encode_terms(attr, given, pmu)


def encode_terms(attr: dict[str, int], terms: Iterable[Term], pmu: Pmu | None) -> dict[str, int]:
    attr = dict(attr)
    for term in terms:
        key = term.key.text.lower()
        if field := _WORDS.get(key) or (pmu.field(key) if pmu else None):
            attr[field.word] = _place(attr.get(field.word, 0), field, term)
        elif key in ("period", "freq"):
            for earlier in ("sample_period", "sample_freq", "freq"):
                attr.pop(earlier, None)
            value = _value(term)
            attr |= {"sample_period": value} if key == "period" else {"sample_freq": value, "freq": 1}
        elif pmu and term.value is None and (raw := RAW_CODE.fullmatch(key)):
            attr["config"] = int(raw[1], 16)
        elif key in _UNSUPPORTED:
            raise term.key.error(f"the term {key!r} is not supported. {_UNSUPPORTED[key]}")
        elif key not in _WITHOUT_EFFECT:
            known = [*(pmu.terms if pmu else ()), *_WORDS, "name", "period", "freq"]
            owner = f" for the PMU {pmu.name!r}" if pmu else ""
            advice = did_you_mean(key, known) or f" The terms are {', '.join(known)}."
            raise term.key.error(f"unknown term {key!r}{owner}.{advice}")
    return attr


def encode_breakpoint(head: Word) -> dict[str, int]:
    if not (parts := _BREAKPOINT_PARTS.fullmatch(head.text)):
        raise head.error("a breakpoint is written mem:ADDRESS[/LENGTH][:ACCESS], such as mem:0x1000/8:w.")
    address = parse_number(head.part(*parts.span(1)), "a breakpoint's address")
    access = (parts[3] or "rw").lower()
    if access not in ("r", "w", "rw", "wr", "x"):
        raise head.part(*parts.span(3)).error("a breakpoint's access is r, w, rw or x.")
    length = struct.calcsize("P") if access == "x" else _DATA_LENGTH
    if parts[2]:
        word = head.part(*parts.span(2))
        if not 1 <= (length := parse_number(word, "a breakpoint's length")) <= 8:
            raise word.error("a breakpoint's length is 1 to 8 bytes.")
    bp_type = sum(_ACCESS[letter] for letter in access)
    return {"type": BREAKPOINT, "bp_type": bp_type, "config1": address, "config2": length}


def _value(term: Term) -> int:
    if term.value is None:
        return 1
    key = term.key.text
    if term.value.text == "?":
        raise term.value.error(f"the term {key!r} needs a value: add {key}=N to the terms.")
    return parse_number(term.value, f"the value of {key!r}")


def _place(word: int, field: Field, term: Term) -> int:
    value = _value(term)
    if value >> len(field.bits):
        raise (term.value or term.key).error(
            f"the value of {term.key.text!r} is too big for its format: "
            f"the maximum is {(1 << len(field.bits)) - 1}."
        )
    for index, bit in enumerate(field.bits):
        word = word & ~(1 << bit) | (value >> index & 1) << bit
    return word
