"""The functions of a callgrind dump, with their own costs and their calls, in instructions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_OWN_COST = re.compile(r"^(calls=.*\n)?(\d{1,10}) (\d{1,20})", re.M)
_CALL = re.compile(r"^cfn=(.*)\ncalls=(\d{1,20}) .*\n\d+ ?(\d{0,20})", re.M)
_PLACE = re.compile(r"\n(ob|fl|fn)=(.*)")


class Call(NamedTuple):
    callee: str
    times: int
    inclusive: int


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    """An address, where there is no symbol."""
    object: str
    file: str
    lines: str

    def own_cost(self) -> tuple[int, int]:
        """With the first line that has any."""
        costs = [(line, cost) for call, line, cost in _OWN_COST.findall(self.lines) if not call]
        return sum(int(cost) for _, cost in costs), int(costs[0][0]) if costs else 0

    def calls(self) -> list[Call]:
        return [Call(callee, int(times), int(cost or 0)) for callee, times, cost in _CALL.findall(self.lines)]


def functions_in(text: str) -> Iterator[Function]:
    place = {"ob": "", "fl": ""}
    _, *parts = _PLACE.split(text)
    for kind, name, lines in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if kind == "fn":
            yield Function(name, place["ob"], place["fl"], lines)
        else:
            place[kind] = "" if name == "???" else name
