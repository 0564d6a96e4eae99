"""The two kinds of `Counters` that the `pmu_counters` fixture hands out."""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_pmu.counters.counters import Counters
from pytest_pmu.errors import NotCounted
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Capture, Profile, Reading, Tally


class ObservedCounters(Counters):
    """Counters that look names up in `catalog`, and call `on_region` as each region ends."""

    def __init__(
        self,
        *specs: str,
        catalog: MetricCatalog,
        on_region: Callable[[Tally, Capture | None, Profile | None], None],
        **options: Any,
    ) -> None:
        super().__init__(*specs, **options)
        self._catalog = catalog
        self._on_region = on_region
        self._observer = self._report

    def _report(self, counts: Counts) -> None:
        readings = tuple(counts._readings.values())
        capture, profile = self._samples or (None, None)
        if capture:  # the sampler's own work is in these counts
            readings = tuple(reading._replace(incidental=True) for reading in readings)
        self._on_region(Tally(readings, self._notes), capture, profile)


class IdleCounters(Counters):
    """Counters that open nothing. Looking up any figure raises `NotCounted` with `reason`."""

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
