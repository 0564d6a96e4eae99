"""Turns `mem:ADDRESS[/LENGTH][:ACCESS]` into the perf_event_attr fields of a breakpoint."""

import re
import struct

from pytest_pmu.events.generic import BREAKPOINT
from pytest_pmu.events.syntax import Word
from pytest_pmu.events.terms import parse_number

_PARTS = re.compile(r"mem:(\w+)(?:/([0-9]+))?(?::([rwx]+))?", re.IGNORECASE)
_ACCESS = {"r": 1, "w": 2, "x": 4}
_DATA_LENGTH = 4


def encode_breakpoint(head: Word) -> dict[str, int]:
    if not (parts := _PARTS.fullmatch(head.text)):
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
