"""The settings of a run."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    storage: Path
    record: bool
    record_to: Path | None
    compare: bool
    compare_to: Path | None
    against: str | None
    reports: tuple[Path, ...]
    tolerances: tuple[str, ...]
    events: tuple[str, ...]
    also: tuple[str, ...]
    formulas: Mapping[str, str]
    tables: Path | None
    backend: str
    rounds: int | None
    warmup: int | None
    max_time: float
    timeout: float | None
    affinity: tuple[int, ...] | None
    sample: str | bool
    everything: bool
    select: str
    strict: bool
    disabled: bool
    runs_tests: bool
    """False under --collect-only and the like."""
    isolate: bool
    unavailable: str
    compression_level: int | None

    @property
    def steady(self) -> bool:
        """The figures are kept or compared, and so must repeat."""
        return self.record or self.compare

    @property
    def selects(self) -> bool:
        """Tests that the change cannot reach are left out."""
        return bool(self.against) and self.select == "changed" and not self.record and sys.platform == "linux"

    def catalog(self) -> MetricCatalog:
        return MetricCatalog(EventCatalog(self.tables), self.formulas)
