"""Tolerances: `2%`, `500`, `2%+500`, and `-5%` to guard against a fall."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pytest_pmu.errors import SpecError
from pytest_pmu.events.extras import IN_TURNS, default_tolerance, is_native, is_native_time
from pytest_pmu.events.names import identity, part_and_figure
from pytest_pmu.gate.noise import has_wide_tolerance
from pytest_pmu.metrics.tokens import BYTES
from pytest_pmu.model import Number, Reading

_TERM = re.compile(
    r"\s*(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(?P<unit>%|[KMG]iB|[kKMG]?B|[kKMG]|[nuµμm]?s)?\s*",
    re.A,
)
_FACTORS = {
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "G": 1e9,
    "ns": 1,
    "us": 1e3,
    "µs": 1e3,
    "μs": 1e3,
    "ms": 1e6,
    "s": 1e9,
    **BYTES,
}
_FORMS = "Write a share such as 2%, a count such as 500, or both as 2%+500; NAME=2% applies to one figure."
# The kernel maps memory in chunks, so a few faults come and go with the state of the heap.
_FAULT_SLACK = 16


@dataclass(frozen=True, slots=True)
class Tolerance:
    text: str
    share: float = 0.0
    absolute: float = 0.0
    guards_fall: bool = False

    def allowance(self, base: Number) -> float:
        return self.share * abs(base) + self.absolute


_DEFAULT = Tolerance("0.5%", share=0.005)
_DEFAULT_FOR_FAULTS = Tolerance(f"5%+{_FAULT_SLACK}", share=0.05, absolute=_FAULT_SLACK)


@lru_cache(maxsize=256)
def parse_tolerance(setting: str) -> tuple[str | None, Tolerance]:
    """The name that `NAME=2%` applies to (None for a bare tolerance), and the tolerance."""
    name, equals, amount = setting.replace("\xa0", " ").replace("−", "-").rpartition("=")
    if equals and not name.strip():
        raise SpecError(f"a name is missing before '=' in the tolerance. {_FORMS}", setting)
    guards_fall = amount.lstrip().startswith("-")
    position = len(name) + len(equals)
    if amount.lstrip().startswith(("-", "+")):
        position += len(amount) - len(amount.lstrip()) + 1
    if guards_fall and not equals:
        raise SpecError("a tolerance that guards against a fall needs a name, as in IPC=-5%.", setting)
    share, absolute = _parse_terms(setting, position)
    text = "".join(amount.split())
    if not equals and not share and 0 < absolute < 1:
        raise SpecError(f"a tolerance of {text} would be a count. For a share, write '{absolute * 100:g}%'.")
    return name.strip() or None, Tolerance(text, share, absolute, guards_fall)


def _parse_terms(setting: str, position: int) -> tuple[float, float]:
    text = setting.replace("\xa0", " ")
    amounts: dict[bool, float] = {}
    while (term := _TERM.match(text, position)) and (term["unit"] == "%") not in amounts:
        number = float(term["number"].replace("_", ""))
        is_share = term["unit"] == "%"
        amounts[is_share] = number / 100 if is_share else number * _FACTORS.get(term["unit"], 1)
        position = term.end()
        if position == len(text):
            return amounts.get(True, 0.0), amounts.get(False, 0.0)
        if text[position] != "+":
            break
        position += 1
    if text[position : position + 1] == ",":
        raise SpecError(
            "a comma in a tolerance is ambiguous. Write 0.5% or 1500, and give each tolerance by itself.",
            setting,
            position,
        )
    raise SpecError(f"this is not a tolerance. {_FORMS}", setting or "''", position)


@dataclass(frozen=True, slots=True)
class _Layer:
    bare: Tolerance | None
    named: Mapping[str, Tolerance]


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """The same for an event's aliases, and in any letter case."""
    return identity(name).lower()


@lru_cache(maxsize=256)
def _layer(settings: tuple[str, ...]) -> _Layer:
    parsed = {name and name_key(name): tolerance for name, tolerance in map(parse_tolerance, settings)}
    return _Layer(parsed.get(None), {name: tolerance for name, tolerance in parsed.items() if name})


def tolerance_for(reading: Reading, layers: Iterable[tuple[str, ...]]) -> Tolerance | None:
    """The tolerance that gates a figure, if any. The first layer of settings that speaks of it wins."""
    if is_native_time(reading.name) and not reading.encoding.startswith(IN_TURNS):
        return None
    if has_wide_tolerance(reading):
        return wide_tolerance(reading.name, tuple(layers))
    gated_by_default = reading.kind in ("exact", "faults") and not reading.incidental
    for layer in map(_layer, layers):
        if named := layer.named and layer.named.get(name_key(reading.name)):
            return named
        if layer.bare and gated_by_default:
            return _with_fault_slack(layer.bare) if reading.kind == "faults" else layer.bare
    if not gated_by_default:
        return None
    return _DEFAULT_FOR_FAULTS if reading.kind == "faults" else _DEFAULT


@lru_cache(maxsize=1024)
def wide_tolerance(name: str, settings: tuple[tuple[str, ...], ...]) -> Tolerance:
    """A bare tolerance is meant for exact counts, so here it can only widen the figure's own."""
    layers = list(map(_layer, settings))
    own = parse_tolerance(default_tolerance(name) or "")[1]
    if named := next(filter(None, (layer.named.get(name_key(name)) for layer in layers)), None):
        needs_floor = is_native(name) and not (named.absolute or named.guards_fall)
        return _with_share(named.share, own) if needs_floor else named
    # That of `cpu-time` holds for `import(cpu-time)` too, which keeps its own amount if that is larger.
    figure = part_and_figure(name)[1] if is_native(name) else name
    if named := next(filter(None, (layer.named.get(figure) for layer in layers)), None):
        return named if named.absolute >= own.absolute else _with_share(named.share, own)
    bare = next(filter(None, (layer.bare for layer in layers)), own)
    return own if bare.share <= own.share else _with_share(bare.share, own)


def _with_share(share: float, own: Tolerance) -> Tolerance:
    return Tolerance(f"{share * 100:g}%+{own.text.partition('+')[2]}", share, own.absolute)


def _with_fault_slack(bare: Tolerance) -> Tolerance:
    if bare.absolute:
        return bare
    return Tolerance(f"{bare.text}+{_FAULT_SLACK}", bare.share, _FAULT_SLACK)
