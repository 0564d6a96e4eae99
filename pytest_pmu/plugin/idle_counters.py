"""What `pmu_counters` gives under --pmu-disable."""

from collections.abc import Sequence

from pytest_pmu.counters.counters import Counters
from pytest_pmu.errors import NotCounted
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Reading


class IdleCounters(Counters):
    """It opens nothing, and every figure is not counted."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self._reason = reason

    def _refuse(self) -> Sequence[Reading]:
        raise NotCounted("the region", self._reason)

    def read(self) -> Counts:
        return Counts(self._refuse)

    def __enter__(self) -> Counts:
        return self.read()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def start(self) -> None:
        pass

    def stop(self) -> Counts:
        return self.read()
