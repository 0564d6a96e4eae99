"""The `valgrind` back end. Its meters work only in a worker that runs under callgrind."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.interpreter import FREE_THREADED, libc, native_settings, python_conditions
from pytest_pmu.backends.protocol import Backend, Conditions, Meter, ProcessContext, Profiling
from pytest_pmu.backends.valgrind.callgrind.dump import Totals
from pytest_pmu.backends.valgrind.callgrind.launch import (
    ENVIRONMENT,
    Callgrind,
    ask_for_totals,
    valgrind_path,
)
from pytest_pmu.backends.valgrind.columns import ADDRESSES_HASHED, COLUMNS, is_simulated
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.events.event import Event, Pass, not_counted
from pytest_pmu.model import LIBC_CONDITION, SETTINGS_CONDITION, Measurement, Note, Reading, Scope, Tally
from pytest_pmu.unpatched import os, sys

if TYPE_CHECKING:
    from subprocess import CompletedProcess

# How often such hashes collide depends on where the objects lie, and shifting the heap moves none that
# already exist. Across checkouts, a dict of such objects was seen to vary by 7 instructions a key.
_NOISE_OF_A_HASHED_ADDRESS = 10
# A warm run with trampolines exceeds the count by no more than these: a share, the edges, and for each call.
_SLACK, _SLACK_FOR_EDGES, _SLACK_PER_CALL = 0.005, 5000, 400
_UNSEEN_CHILD = (
    "the region started a process, whose work valgrind cannot see from here. "
    "Count it with pmu.command, or say children=False to count this process alone."
)


class ValgrindBackend(Backend):
    name = "valgrind"
    free_events = "allocations"
    needs_worker = True
    slowdown = Callgrind.slowdown
    work_per_second = 4e7

    def claims(self, event: Event, *, chosen: bool) -> bool:
        # The kernel's other events would be valgrind's own work, so they are counted natively.
        return event.source == "allocator" or (event.source == "hardware" if chosen else is_simulated(event))

    def why_not(self, event: Event) -> str | None:
        if not is_simulated(event):
            return (
                "valgrind simulates only instructions, allocations, branches and caches, in user space. "
                "Run on a machine with a PMU."
            )
        if event.source == "allocator" and FREE_THREADED:
            return (
                "a free-threaded Python allocates without malloc, so valgrind cannot see its allocations. "
                "Count them on a Python with the GIL."
            )
        return _why_no_valgrind()

    def launcher(self, groups: Pass, scope: Scope, recorded: Conditions | None = None) -> Callgrind:
        return Callgrind.of(groups, scope)

    def conditions(self) -> Mapping[str, str]:
        return _conditions()

    def checks(self) -> list[Check]:
        from pytest_pmu.backends.valgrind.checks import checks

        return checks()

    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        meter = _Meter(groups, scope, context)
        if profiling == "none":
            return meter
        from pytest_pmu.backends.valgrind.callgrind.trampolines import TrampolineMeter, trampolines

        hooks = trampolines()  # built now, before the first region turns the slow instrumentation on
        return meter if profiling == "beside counts" else TrampolineMeter(meter, hooks, context.root)

    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        from pytest_pmu.backends.valgrind.callgrind.command import run_under_callgrind

        completed, totals = run_under_callgrind(groups, scope, context, argv, options)
        return completed, _uncounted(groups, totals) if isinstance(totals, str) else _tally(groups, totals)

    def python_costs(self) -> Literal["further run", "none"]:
        from pytest_pmu.backends.valgrind.callgrind.trampolines import can_work

        return "further run" if can_work() else "none"

    def profile_is_cold(self, tally: Tally, measurement: Measurement) -> bool:
        from pytest_pmu.backends.valgrind.callgrind.trampolines import call_table_in

        if not ((table := call_table_in(tally.raw_profile)) and tally.profile and measurement.warmup):
            return False
        count = measurement.values.get("instructions", 0)
        most = count * (1 + _SLACK) + _SLACK_FOR_EDGES + _SLACK_PER_CALL * table.calls
        return sum(tally.profile.costs.values()) > most


class _Meter:
    def __init__(self, groups: Pass, scope: Scope, context: ProcessContext) -> None:
        from pytest_pmu.backends.valgrind import client
        from pytest_pmu.backends.valgrind.callgrind.instrumentation import instrumentation

        self._groups, self._scope, self._context = groups, scope, context
        self._instrumentation = instrumentation()
        self.begin, self.end = client.request(client.ZERO), client.request(client.DUMP)

    def prepare(self) -> None:
        self._preexisting = PreexistingChildren(self._scope.children)
        self._instrumentation.need()

    def collect(self) -> Tally:
        self._instrumentation.release()
        totals = ask_for_totals(self._context, f"dump.{os.getpid()}.*")
        if isinstance(totals, str):
            return _uncounted(self._groups, totals)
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
    return Tally(readings, notes, raw_profile=totals.dumps, work=totals.adjusted["Ir"])


def _uncounted(groups: Pass, reason: str) -> Tally:
    return Tally(not_counted("valgrind", groups, reason))


@cache
def _why_no_valgrind() -> str | None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return (
            "the valgrind back end needs Linux on x86-64 or aarch64. Name `bytecodes`, which counts anywhere."
        )
    if valgrind_path() is None:
        return "valgrind is not installed. Install it, as with `apt-get install valgrind`."
    return None


@cache
def _conditions() -> Mapping[str, str]:
    from pytest_pmu.backends.valgrind.client import emulated_features

    return {
        **python_conditions(with_compiler=True),
        "architecture": os.uname().machine,
        "emulated features": emulated_features(),
        LIBC_CONDITION: libc(),
        SETTINGS_CONDITION: native_settings(pinned=ENVIRONMENT),
    }
