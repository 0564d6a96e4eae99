"""The allocator of allocator.c, whose cost never varies: finding it, and reading its counts."""

import ctypes
import os
import platform
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.native.build import SOURCES, Recipe, Unavailable, built, libc_version

_FILES = ("allocator", "give_back", "libc_symbols", "memcmp", "object_hash", "repeat", "xml_seed")
RECIPE = Recipe(
    "libpytest_pmu_allocator.so",
    tuple(SOURCES / f"{name}.c" for name in _FILES),
    (
        *("-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fvisibility=hidden"),
        "-fno-builtin",  # or the compiler may turn calloc into a call of calloc
        # Distributions differ in these defaults, and each adds instructions.
        *("-fno-tree-vectorize", "-fno-stack-protector", "-fomit-frame-pointer"),
        "-mbranch-protection=none" if platform.machine() == "aarch64" else "-fcf-protection=none",
        "-Wl,-Bsymbolic-functions,-z,now",  # no call looks a symbol up
    ),
    ("-pthread", "-ldl"),
)
_MACHINES = ("x86_64", "aarch64")
# Exits with 0 if a Python object is a call of our malloc.
_PROBE = """
import _ctypes, sys
class Word(_ctypes._SimpleCData): _type_ = "L"
calls = Word.from_address(_ctypes.dlsym(_ctypes.dlopen(None), "pytest_pmu_heap"))
before = calls.value
objects = [object() for _ in range(1000)]
sys.exit(calls.value - before < 1000)
"""


class HeapCounts(ctypes.Structure):
    """`struct heap_counts` of allocator.h, which explains the fields."""

    _fields_ = tuple((name, ctypes.c_ulong) for name in ("calls", "bytes", "live", "peak"))
    calls: int
    bytes: int
    live: int
    peak: int


@cache
def heap_counts() -> HeapCounts | None:
    """A live view of this process's counts, or None if the allocator is not preloaded."""
    try:
        return HeapCounts.in_dll(ctypes.CDLL(None), "pytest_pmu_heap")
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class Allocator:
    """A build that is known to work with this interpreter."""

    library: Path
    users_choice: str | None = None
    """What PYTHONMALLOC was before."""

    def environment(self) -> dict[str, str]:
        """Under which an interpreter takes all its memory from the allocator."""
        return _preloading(self.library)

    def enter(self) -> None:
        """In an interpreter started with `environment`: take that away from the programs that it starts.

        They may have another C library, word size or malloc. Forked children keep the allocator.
        """
        if heap_counts() is None:
            raise PmuError(f"{self.library} was not preloaded. Was it deleted during the run? Run again.")
        # Valgrind has put a library of its own there.
        others = [name for name in os.environ.pop("LD_PRELOAD", "").split(":") if name != str(self.library)]
        os.environ.pop("PYTHONMALLOC", None)
        if any(others):
            os.environ["LD_PRELOAD"] = ":".join(others)
        if self.users_choice is not None:
            os.environ["PYTHONMALLOC"] = self.users_choice


def _preloading(library: Path) -> dict[str, str]:
    return {"LD_PRELOAD": str(library), "PYTHONMALLOC": "malloc"}


@cache
def find_allocator() -> Allocator | str:
    """The allocator, built if need be, or why it cannot be used here, with the remedy."""
    if reason := _obstacle():
        return reason
    try:
        library = built(RECIPE)
    except Unavailable as error:
        return str(error)
    return _tried(library)


def _obstacle() -> str | None:
    if os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        return "it is written for 64-bit Python on x86-64 and aarch64."
    if libc_version() is None:
        return "it needs glibc, and this Python uses another C library."
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "free-threaded Python cannot take its objects from malloc. Use a build with the GIL."
    if hasattr(ctypes.CDLL(None), "__sanitizer_get_allocated_size"):
        return "a sanitizer needs its own malloc. Measure a build without it."
    if preloaded := os.environ.get("LD_PRELOAD", "").strip():
        return f"LD_PRELOAD already names {preloaded}. Unset it."
    return None


def _tried(library: Path) -> Allocator | str:
    """Preloading fails in silence: when the interpreter has a malloc of its own, for one."""
    if set(str(library)) & set(" :$"):
        return f"LD_PRELOAD cannot name {library}. Set XDG_CACHE_HOME to a path without ' ', ':' and '$'."
    result = subprocess.run(
        [sys.executable, "-S", "-P", "-c", _PROBE],
        env=os.environ | _preloading(library),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if result.returncode == 0:
        return Allocator(library, os.environ.get("PYTHONMALLOC"))
    said = result.stderr.decode(errors="replace").strip().partition("\n")[0]
    if said or result.returncode != 1:
        return f"Python did not start with it ({said or f'status {result.returncode}'}). Delete {library}."
    return f"{sys.executable} has a malloc of its own. Use a Python that takes glibc's."
