"""Child processes that were already running, whose work no back end counts."""

from collections.abc import Iterable, Mapping

from pytest_pmu.counters import tasks
from pytest_pmu.counters.multiprocessing_helpers import is_fork_server, is_resource_tracker
from pytest_pmu.model import Note
from pytest_pmu.unpatched import sys

_NOTABLE_CHILD_WORK_NS = 1_000_000


class PreexistingChildren:
    """Make it as a region starts. `notes` then warns if one of these children has worked since."""

    def __init__(self, wanted: bool) -> None:
        self._before = cpu_times(tasks.own_descendants() if wanted and sys.platform == "linux" else ())

    def notes(self) -> tuple[Note, ...]:
        return tuple(preexisting_child_notes(self._before, cpu_times(self._before))) if self._before else ()


def cpu_times(pids: Iterable[int]) -> dict[int, int]:
    return {pid: spent for pid in pids if (spent := tasks.cpu_time(pid)) is not None}


def preexisting_child_notes(before: Mapping[int, int], after: Mapping[int, int]) -> list[Note]:
    spent = {pid: after[pid] - before[pid] for pid in before.keys() & after.keys()}
    worked = {pid: time for pid, time in spent.items() if time and not is_resource_tracker(pid)}
    # A fork server needs next to no time to start a worker, which may have come and gone.
    if sum(worked.values()) < _NOTABLE_CHILD_WORK_NS and not any(map(is_fork_server, worked)):
        return []
    return [
        Note(
            "earlier-child",
            "a child process that was started before the measurement, or in a warm-up, worked during it, "
            "and is not counted. Start it anew in each run of the measured code, or attach to it with pid=",
        )
    ]
