"""The x86-64 code of the trampolines, and the layout of what it reads and writes.

Each pair of a node of the call tree and a code object called from it has a record, and four stubs that
only call on. Records and stubs have the same pitch, so one offset names both; 0 is the root. A thread keeps
its current node under a pthread key. The GIL guards the table.

The code is assembled from trampolines_code.s, and kept here as bytes so that users need no assembler.
"""

import ctypes
import struct

PITCH = 32
RECORD = struct.Struct("=QII16x")
"""The code object, the calling node and the called node. The node's first child and next sibling follow."""

# The stubs of a record, by what is called through them.
EVALUATION, ALLOCATION, LOOKUP, OVERFLOW = 0, 8, 16, 24
STUB = bytes.fromhex("51ffd059c3cccccc")
STUB_INSTRUCTIONS = 4

PEEKED_WORDS = 8


class State(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("key", "getspecific", "setspecific", "incref", "evaluator", "find"),
            *("stubs", "code_offset", "used", "limit", "calls", "table"),
        )
    )


# Hexadecimal, with a name in braces for each address that `linked` fills in.
HOOK = (
    "535557565248bb{state}48ff43508b3bff530831ed3b43400f42e8488b7c240848037b38488b3f4883e7f8488d4d10"
    "48034b30488b4328ffd150508b3b89d6ff5310595948034b305a5e488b3c24488b4320ffd1488904248b3b89eeff5310"
    "585d5bc3"
)
FIND = (
    "488b4b588b44291085c0741748393c0174068b440114ebf08b54010cc38d451889eac38b43403b434873f28343402048"
    "893c01896c01088b542910895401148944291089ea48393c11740a8b54110885d275f289c28954010c505252ff53185a"
    "5a58c3"
)
ALLOCATOR = "57565248b8{state}8b38ff500848b9{state}488b4930488d4c01085a5e488b3c2448b8{real}ffd159c3"
PEEK = "575648bf{copy}b940000000f3a45e5f48b8{evaluator}ffe0"
JUMP = "48b8{target}ffe0"


def linked(code: str, **addresses: int) -> bytes:
    return bytes.fromhex(code.format(**{name: struct.pack("<Q", at).hex() for name, at in addresses.items()}))
