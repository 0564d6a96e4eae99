"""The tool's counts as tallies."""

from pathlib import Path

from pytest_pmu.backends.allocator import NO_ALLOCATOR
from pytest_pmu.backends.process_figures import why_not_of_one_process
from pytest_pmu.backends.valgrind.columns import MAPPED, RETAINED
from pytest_pmu.backends.valgrind.readings import readings_of, uncounted
from pytest_pmu.backends.valgrind.tool.counting import Counted, RegionCounter
from pytest_pmu.backends.valgrind.tool.layout_check import NOTES, describe_python
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.events.event import Pass
from pytest_pmu.events.extras import BLOCKED, PEAK
from pytest_pmu.model import Note, Scope, Tally
from pytest_pmu.native.allocator import heap_counts

_OWN_ALLOCATOR = Note(
    "own-allocator",
    "some memory was mapped without malloc, as by the allocator of polars or pyarrow. "
    "peak-memory and allocated-bytes leave that memory out, and peak-rss has it",
)


class ToolMeter:
    def __init__(self, groups: Pass, scope: Scope, folder: Path, *, profile: bool) -> None:
        self._groups, self._scope = groups, scope
        self._notes = NOTES[describe_python(folder)] if profile else ()
        self._counter = RegionCounter(scope, folder, profile=profile)
        self.begin, self.end = self._counter.begin, self._counter.end

    def prepare(self) -> None:
        self._preexisting = PreexistingChildren(self._scope.children)
        self._counter.prepare()

    def collect(self) -> Tally:
        counted = self._counter.collect()
        return tally_from(self._groups, counted, self._scope, self._notes + self._preexisting.notes())

    def close(self) -> None:
        pass


def tally_from(groups: Pass, counted: Counted | Note, scope: Scope, notes: tuple[Note, ...] = ()) -> Tally:
    if isinstance(counted, Note):
        return uncounted(groups, counted.text)
    counts, report, started_processes = counted
    shared = why_not_of_one_process(scope, started_processes)
    no_heap = shared or (None if heap_counts() else NO_ALLOCATOR)
    reasons = {BLOCKED: shared, PEAK: no_heap, "allocated-bytes": no_heap}
    readings = readings_of(groups, counts, reasons)
    if counts[MAPPED] and not no_heap and any(each.name == PEAK for each in readings):
        notes = (*notes, _OWN_ALLOCATOR)
    return Tally(
        readings,
        notes,
        raw_profile=(report,),
        work=counts["Ir"],
        started_processes=started_processes,
        retained=counts[RETAINED],
    )
