"""The functions of a callgrind dump, with their own costs and their calls, in instructions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_PLACE = re.compile(r"\n(ob|fl|fn)=(.*)")
_INLINED = re.compile(r"\nf[ie]=(.*)")
_COST = re.compile(r"\n(?:calls=.*\n.*|(\d{1,10}) (\d{1,20}))")
_CALL = re.compile(r"\ncfn=(.*)\ncalls=(\d{1,20}) .*\n\d+ ?(\d{0,20})")


class Call(NamedTuple):
    callee: str
    times: int
    inclusive: int


@dataclass(slots=True)
class Function:
    name: str
    """An address, where there is no symbol."""
    object: str
    lines: str = ""

    def own_cost(self) -> int:
        return sum(int(cost) for _, cost in _COST.findall(self.lines) if cost)

    def calls(self) -> list[Call]:
        return [Call(callee, int(times), int(cost or 0)) for callee, times, cost in _CALL.findall(self.lines)]

    def sources(self) -> Iterable[tuple[str, int]]:
        """Each stretch's file and first line. Some are of inlined code, and the very first may be."""
        _, *parts = _INLINED.split(self.lines)
        for file, lines in zip(parts[::2], parts[1::2], strict=True):
            if line := next((cost[1] for cost in _COST.finditer(lines) if cost[1]), None):
                yield file, int(line)


def functions_in(text: str) -> Iterable[Function]:
    """Callgrind may write a function in several parts, and names only what differs from the last part."""
    place = {"ob": "", "fl": "", "fn": ""}
    found: dict[tuple[str, str], Function] = {}
    _, *parts = _PLACE.split(text)
    for kind, name, lines in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        place[kind] = "" if name == "???" else name
        if lines.strip():
            key = place["fn"], place["ob"]
            if key not in found:
                found[key] = Function(*key)
            found[key].lines += f"\nfi={place['fl']}{lines}"
    return found.values()
