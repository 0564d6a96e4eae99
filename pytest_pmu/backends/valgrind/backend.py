"""The `valgrind` back end. Its meters work only in a process that `launch` has started."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.protocol import Meter
from pytest_pmu.backends.valgrind.columns import ADDRESSES_HASHED, COLUMNS, is_simulated
from pytest_pmu.backends.valgrind.dump import TakeDumps, Totals
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Event, EventGroup, Pass, not_counted
from pytest_pmu.model import Note, Reading, Scope, Tally

if TYPE_CHECKING:
    from subprocess import CompletedProcess

# How often such hashes collide depends on where the objects lie, and shifting the heap moves none that
# already exist. Across checkouts, a dict of such objects was seen to vary by 7 instructions a key.
_NOISE_OF_A_HASHED_ADDRESS = 10
_UNSEEN_CHILD = (
    "the region started a process, whose work valgrind cannot see from here. "
    "Count it with pmu.command, or say children=False to count this process alone."
)


class ValgrindBackend:
    name = "valgrind"

    def __init__(self, folder: Path | None = None, take: TakeDumps | None = None) -> None:
        """Under valgrind, `folder` is where this process dumps."""
        self._folder = folder
        self._take = take

    def why_not(self, event: Event) -> str | None:
        if not is_simulated(event):
            return (
                "valgrind simulates only instructions, allocations, branches and caches, in user space. "
                "Run on a machine with a PMU."
            )
        return _why_no_valgrind()

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        return [tuple(groups)]

    def conditions(self) -> Mapping[str, str]:
        return _conditions()

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.valgrind.checks import checks

        return checks()

    def open(self, groups: Pass, scope: Scope) -> Meter:
        assert self._folder and self._take, "not under valgrind"
        return _Meter(groups, scope, self._folder, self._take)

    def run_command(
        self, groups: Pass, scope: Scope, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        """`subprocess.run`, with the program under a callgrind of its own."""
        from pytest_pmu.backends.valgrind.command import run_under_callgrind

        assert self._folder and self._take, "not under valgrind"
        completed, totals = run_under_callgrind(groups, scope, argv, options, self._folder, self._take)
        return completed, _uncounted(groups, totals) if isinstance(totals, str) else _tally(groups, totals)


class _Meter:
    def __init__(self, groups: Pass, scope: Scope, folder: Path, take: TakeDumps) -> None:
        from pytest_pmu.backends.valgrind import client
        from pytest_pmu.backends.valgrind.instrumentation import instrumentation

        self._groups, self._scope, self._folder, self._take = groups, scope, folder, take
        self._instrumentation = instrumentation()
        self.begin, self.end = client.request(client.ZERO), client.request(client.DUMP)

    def prepare(self) -> None:
        self._preexisting = PreexistingChildren(self._scope.children)
        self._instrumentation.need()

    def collect(self) -> Tally:
        self._instrumentation.release()
        try:
            totals = self._take(self._folder, f"dump.{os.getpid()}.*")
        except PmuError as error:
            return _uncounted(self._groups, str(error))
        if totals.spawned and self._scope.children:
            return _uncounted(self._groups, _UNSEEN_CHILD)
        return _tally(self._groups, totals, self._preexisting.notes())

    def close(self) -> None:
        pass


def _tally(groups: Pass, totals: Totals, notes: tuple[Note, ...] = ()) -> Tally:
    collisions = _NOISE_OF_A_HASHED_ADDRESS * totals.raw[ADDRESSES_HASHED]
    readings = tuple(
        Reading(
            event.name,
            sum(totals.adjusted[column] for column in COLUMNS[event.generic]),
            kind=event.kind,
            backend="valgrind",
            raw=sum(totals.raw[column] for column in COLUMNS[event.generic]),
            noise=collisions if collisions and event.generic == "instructions" else None,
        )
        for group in groups
        for event in group.events
    )
    return Tally(readings, notes, dumps=totals.dumps)


def _uncounted(groups: Pass, reason: str) -> Tally:
    return Tally(not_counted("valgrind", groups, reason))


@cache
def _why_no_valgrind() -> str | None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return (
            "the valgrind back end needs Linux on x86-64 or aarch64. Name `bytecodes`, which counts anywhere."
        )
    if shutil.which("valgrind") is None:
        return "valgrind is not installed. Install it, as with `apt-get install valgrind`."
    return None


@cache
def _conditions() -> Mapping[str, str]:
    from pytest_pmu.backends.valgrind.client import emulated_features

    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or "unknown"
    except (ValueError, OSError):
        libc = "not glibc"
    tunables = os.environ.get("GLIBC_TUNABLES")
    return {
        "architecture": os.uname().machine,
        "emulated features": emulated_features(),
        "libc": f"{libc} with {tunables}" if tunables else libc,
    }
