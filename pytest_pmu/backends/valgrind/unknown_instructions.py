"""Saying which instruction valgrind could not run, from the tool's report of its first bytes."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_pmu.unpatched import os

EVENT = "unknown instruction"
_ELSEWHERE = "or count it with another back end."
_TRAP = "a trap, with which it stops itself on an error. Run it without valgrind to see why."
_LACKED = f"which valgrind lacks. Build it without those, {_ELSEWHERE}"
_OTHER = f"an instruction that this valgrind does not know. Try a newer valgrind, {_ELSEWHERE}"
# AVX-512 has the prefix 62, except for the instructions on its mask registers, which have that of VEX.
_X86_64 = {
    r"(6[457])*(62|(c5|c4[02468ace]1)..(4[1-7ab]|9[0-389]))": f"an AVX-512 instruction, {_LACKED}",
    r"0f0b|(67)?0fb9": _TRAP,
}
# By the bits that are fixed, and their value.
_AARCH64 = {
    (0x3FFFFC00, 0x38BFC000): (
        "LDAPR, an instruction of Armv8.3 that valgrind knows from version 3.26. "
        f"Install such a valgrind, as from conda-forge, {_ELSEWHERE}"
    ),
    (0x1E000000, 0x04000000): f"an SVE instruction, {_LACKED}",
    (0xFFFF0000, 0): _TRAP,
}


def described(event: Mapping[str, Any], machine: str) -> str:
    """The rest of a sentence that begins with the process, and the remedy."""
    digits = event["bytes"]
    if machine == "aarch64":
        word = int.from_bytes(bytes.fromhex(digits[:8]), "little")
        known = [text for (mask, value), text in _AARCH64.items() if word & mask == value]
        shown = f"{word:#010x}"
    else:
        known = [text for pattern, text in _X86_64.items() if re.match(pattern, digits)]
        shown = bytes.fromhex(digits).hex(" ")
    place = os.path.basename(event["object"]) or "generated code"
    return f"stopped in {place}, at the code {shown}. That is {known[0] if known else _OTHER}"
