"""Counting a span with callgrind: its counts are zeroed at the start, and dumped at the end."""

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.callgrind.instrumentation import instrumentation
from pytest_pmu.backends.valgrind.callgrind.store import ask_for_totals
from pytest_pmu.backends.valgrind.readings import tally_of, uncounted
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope, Tally
from pytest_pmu.unpatched import os

_UNSEEN_CHILD = (
    "the region started a process, whose work valgrind cannot see from here. "
    "Count it with pmu.command, or say children=False to count this process alone."
)


class CallgrindMeter:
    def __init__(self, groups: Pass, scope: Scope, context: ProcessContext) -> None:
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
            return uncounted(self._groups, totals)
        if totals.spawned and self._scope.children:
            return uncounted(self._groups, _UNSEEN_CHILD)
        return tally_of(self._groups, totals.raw, totals.adjusted, totals.dumps, self._preexisting.notes())

    def close(self) -> None:
        pass
