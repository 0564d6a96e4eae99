"""Valgrind's client requests, made without a compiler."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache

from pytest_pmu.abi.machine_code import executable
from pytest_pmu.unpatched import os

# Rotations that add up to nothing, which valgrind recognises. The request's six words follow the code.
_WORDS_OFFSET = 64
_REQUEST = {
    "x86_64": bytes.fromhex(
        "488d05 39000000"  # lea rax, the words
        "48c1c703 48c1c70d 48c1c73d 48c1c733"  # rol rdi by 3, 13, 61, 51
        "4887db"  # xchg rbx, rbx
        "c3"  # ret
    ),
    "aarch64": b"".join(
        word.to_bytes(4, "little")
        for word in (
            0x10000204,  # adr x4, the words
            *(0x93CC0D8C, 0x93CC358C, 0x93CCCD8C, 0x93CCF58C),  # ror x12 by 3, 13, 51, 61
            0xAA0A014A,  # orr x10, x10, x10
            0xD65F03C0,  # ret
        )
    ),
}
# void cpuid(uint32_t leaf, uint32_t out[2]): ebx and ecx of subleaf 0.
_CPUID = bytes.fromhex("53 89f8 31c9 0fa2 891e 894e04 5b c3")
_X86_FEATURES = {
    (1, 1): {
        0: "sse3",
        9: "ssse3",
        12: "fma",
        19: "sse4.1",
        20: "sse4.2",
        22: "movbe",
        23: "popcnt",
        28: "avx",
    },
    (7, 0): {3: "bmi1", 5: "avx2", 8: "bmi2", 9: "erms"},
}
_AT_HWCAP = 16


@cache
def request(number: int, argument: int = 0) -> Callable[[], None]:
    """A C function that makes the request. Converting arguments would cost more, and not always the same."""
    code = _REQUEST[os.uname().machine].ljust(_WORDS_OFFSET, b"\0") + struct.pack(
        "=6Q", number, argument, 0, 0, 0, 0
    )
    # PYFUNCTYPE keeps the GIL, so that no other thread runs on a region's edge.
    function: Callable[[], None] = ctypes.PYFUNCTYPE(None)(executable(code))
    return function


@cache
def emulated_features() -> str:
    """What valgrind's CPU offers. It decides which of libc's routines run, and the host's model does not."""
    if os.uname().machine != "x86_64":
        getauxval = ctypes.CDLL(None).getauxval
        getauxval.restype = ctypes.c_ulong
        return f"hwcap {getauxval(_AT_HWCAP):#x}"
    cpuid = ctypes.PYFUNCTYPE(None, ctypes.c_uint32, ctypes.c_void_p)(executable(_CPUID))
    registers = (ctypes.c_uint32 * 2)()
    found = []
    for (leaf, register), names in _X86_FEATURES.items():
        cpuid(leaf, registers)
        found += [name for bit, name in names.items() if registers[register] >> bit & 1]
    return " ".join(found)
