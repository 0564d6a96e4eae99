"""Whether a back end counts under the allocator whose cost never varies, and checking it."""

import hashlib
import os
import subprocess
import sys
from dataclasses import replace
from typing import TypeVar

from pytest_pmu.backends.checks import Check, Count
from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION, Conditions, Launcher
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.model import Note, Number
from pytest_pmu.unpatched import environment_at_start, io

NOISE_OF_A_HASHED_ADDRESS = 10
"""In instructions. How often such hashes collide depends on where objects lie, and no shift of the heap moves
those that exist. Across checkouts, a dict of such objects was seen to vary by 7 instructions a key."""
NO_ALLOCATOR = (
    "memory is counted by pytest-pmu's allocator, which is not in use here. It needs a process of its own "
    "and a C compiler (see `pytest-pmu doctor`)."
)

_L = TypeVar("_L", bound=Launcher)
_BYTES_OF_BLOCKS = """
from pytest_pmu.native.allocator import heap_counts
def asked_for(size):
    before = heap_counts().bytes
    blocks = [b"x" * size for _ in range(1000)]
    return heap_counts().bytes - before
asked_for(10)
print(asked_for(1010) - asked_for(10))
"""


def noise_of_type_cache(instructions: Number) -> int:
    """For collisions in the interpreter's cache of type attributes, which no shift of the heap shows.

    Across checkouts, tests of under 30,000 instructions were seen to vary by up to 18%.
    """
    return min(int(instructions) // 5, 3000)


def with_allocator(launcher: _L) -> _L:
    """The launcher with the allocator preloaded, or with the reason why it cannot be."""
    from pytest_pmu.native.allocator import find_allocator

    found = find_allocator()
    if isinstance(found, str):
        text = f"counted without the fixed-cost allocator, which makes counts steadier: {found}"
        return replace(launcher, notes=(Note("no-allocator", text),), why_no_allocator=found)
    return replace(launcher, allocator=found)


def allocator_conditions(count: Count) -> Conditions:
    """In a measuring process that has the allocator: what its calls cost. `count` counts instructions."""
    preloaded = environment_at_start.get("LD_PRELOAD", "").split(":")
    if not (path := next((each for each in preloaded if "/libpytest_pmu_allocator" in each), None)):
        return {}
    from pytest_pmu.native.call_costs import call_costs

    try:
        return {ALLOCATOR_CONDITION: call_costs(path, count)}
    except NotCounted:  # nothing then shows that two builds agree
        with io.FileIO(path) as library:
            return {ALLOCATOR_CONDITION: f"the build {hashlib.sha256(library.read()).hexdigest()[:16]}"}


def allocator_check() -> Check:
    """For the checks of a back end that counts instructions under it."""
    what = "bytes in 1,000 blocks"
    return Check(
        "instructions", what, 1_000_000, lambda _: number_printed_by(_BYTES_OF_BLOCKS), name="allocator"
    )


def number_printed_by(program: str) -> int:
    """Run Python code under the allocator. If that cannot be done, the PmuError says what to install."""
    from pytest_pmu.native.allocator import find_allocator

    if isinstance(found := find_allocator(), str):
        raise PmuError(f"counts are noisier without the fixed-cost allocator: {found}")
    environment = os.environ | found.environment()
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    if run.returncode:
        raise PmuError(f"Python failed under {found.library}. Please report this.\n{run.stderr[-1000:]}")
    return int(run.stdout)
