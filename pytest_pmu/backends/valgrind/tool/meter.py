"""The tool's counts as tallies."""

from pathlib import Path

from pytest_pmu.backends.valgrind.readings import tally_of, uncounted
from pytest_pmu.backends.valgrind.tool.counting import Counted, RegionCounter
from pytest_pmu.backends.valgrind.tool.layout_check import NOTES, describe_python
from pytest_pmu.counters.preexisting_children import PreexistingChildren
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Note, Scope, Tally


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
        return tally_from(self._groups, self._counter.collect(), self._notes + self._preexisting.notes())

    def close(self) -> None:
        pass


def tally_from(groups: Pass, counted: Counted | Note, notes: tuple[Note, ...] = ()) -> Tally:
    if isinstance(counted, Note):
        return uncounted(groups, counted.text)
    return tally_of(groups, counted.counts, counted.counts, (counted.report,), notes)
