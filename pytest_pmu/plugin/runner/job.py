"""What the runner is asked to do, and what comes of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pytest_pmu.events.event import Pass
from pytest_pmu.model import Capture, Measurement, Profile, Reading, Scope, Tally

Region = str | None
"""A region's name; None is the test's whole body."""


@dataclass(frozen=True, slots=True)
class Repeats:
    warmup: int | None = None
    rounds: int | None = None
    """None leaves the number to the runner."""
    steady: bool = False
    """The figures will be compared: warm up, shift the heap and gauge the noise."""
    budget: float = 10.0
    earlier: Mapping[Region, tuple[int, int]] = field(default_factory=dict)
    """The baseline's warm-ups and rounds. Following them keeps the machine's speed out of the counts."""

    @property
    def exactly_once(self) -> bool:
        return self.rounds == 1 and self.warmup == 0

    @property
    def body_runs_once(self) -> bool:
        return self.exactly_once or not (self.steady or self.warmup or (self.rounds or 1) > 1)


@dataclass(frozen=True, slots=True)
class Job:
    """One pass of one test."""

    test: str
    backend: str | None = None
    """None counts nothing."""
    groups: Pass = ()
    scope: Scope = field(default_factory=Scope)
    repeats: Repeats = field(default_factory=Repeats)
    body: bool = True
    """Measure the body, unless it turns out to measure regions."""
    affinity: tuple[int, ...] | None = None
    sample: str | bool = False
    """Take a capture instead of counting."""
    profile: bool = False
    """Only the cost by function is wanted."""
    absent: tuple[Reading, ...] = ()
    """What the test names and this pass does not count, with the reason."""
    known: Mapping[Region, tuple[Reading, ...]] = field(default_factory=dict)
    """What earlier passes counted, for the test to read."""
    formulas: Mapping[str, str] = field(default_factory=dict)
    counter_specs: tuple[str, ...] | None = ()
    """What `pmu_counters` opens beside what it is given. None forbids it to count."""
    growth_event: str | None = None
    """The exact event that `pmu.scaling` judges."""
    idle_because: str | None = None
    """Why no figure at all is to be had, whatever its name."""


def readings_by_region(measurements: Iterable[Measurement]) -> dict[Region, tuple[Reading, ...]]:
    """`Job.known` for a run that follows the measured ones: the test may read its counts."""
    known: dict[Region, tuple[Reading, ...]] = {}
    for each in measurements:
        known[each.region] = (*known.get(each.region, ()), *each.readings)
    return known


@dataclass(slots=True)
class Series:
    """Every tally of one region in one pass."""

    region: Region
    backend: str | None
    first: Tally
    rounds: list[Tally] = field(default_factory=list)
    warmup: int = 0
    warmup_given: bool = False
    hurried: bool = False
    """The time budget, now or in the baseline, left too little for a full warm-up."""
    per_run: bool = True
    """It has one tally for each run of the test, as against `pmu(fn)`, which repeats by itself."""
    own_events: bool = False
    """It names its events by itself, as `pmu_counters` does."""
    capture: Capture | None = None
    profile: Profile | None = None

    def keep(self, capture: Capture, profile: Profile | None) -> None:
        # The payload itself, since the capture may have to travel to another process.
        self.capture, self.profile = replace(capture, load=partial(bytes, capture.load())), profile

    @property
    def cheapest(self) -> Tally:
        """The round that an exact figure comes from."""
        if not self.rounds:
            return self.first
        return min(self.rounds, key=lambda t: next((r.value or 0 for r in t.readings), 0))


@dataclass(slots=True)
class Outcome:
    series: list[Series] = field(default_factory=list)
    finished: bool = False
    """The body ran to its end. Otherwise the series are partial."""
    not_counted: str | None = None
    """The test stopped because it asked for a figure that was not counted."""
    reports: list[Any] = field(default_factory=list)
    """Setup, call and teardown of the first run."""
    subtest_reports: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    conditions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By back end."""
    unpinned: tuple[str, ...] = ()
