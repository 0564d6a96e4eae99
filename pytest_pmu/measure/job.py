"""One pass of one test: what is asked, who runs it, and what comes of it.

These are named tuples, since they are made and pickled under valgrind, where dataclasses are slow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pytest_pmu.backends.protocol import Cost, ImportedModule, Launcher, Profiling
from pytest_pmu.events.event import Event, Pass
from pytest_pmu.model import Measurement, Note, Number, Reading, Scope, Status, Tally

Region = str | None
"""A region's name; None is the test's whole body."""
WHOLE_TEST = ""
"""In place of a region's name, in a pass of the native check: the test with its function fixtures."""
Wanted = Literal["no", "if free", "named"]
"""Whether a figure needs further runs. "if free" takes them unless the numbers of runs are given."""


class Repeats(NamedTuple):
    warmup: int | None = None
    rounds: int | None = None
    """None leaves the number to the schedule."""
    steady: bool = False
    """The figures will be compared: warm up, shift the heap and gauge the noise."""
    budget: float = 10.0
    """--pmu-max-time, in seconds."""
    earlier: Mapping[Region, tuple[int, int]] = {}
    """The baseline's warm-ups and rounds, which a comparing run follows."""
    from_suite: bool = False
    """The numbers were derived from a benchmark's own limit on its calls, not given by the user."""
    mean: Wanted = "no"
    collector: Wanted = "no"
    """One more run, with the garbage collector on."""

    @property
    def warms_up(self) -> bool:
        """A whole test is repeated only for a figure that needs it."""
        return self.steady or "named" in (self.mean, self.collector)

    @property
    def exactly_once(self) -> bool:
        return self.rounds == 1 and self.warmup == 0

    @property
    def body_runs_once(self) -> bool:
        return self.exactly_once or not (self.warms_up or self.warmup or (self.rounds or 1) > 1)


class Sampling(NamedTuple):
    """Which figure a job of the native check samples, and when."""

    figure: str
    outside_regions: bool
    in_first_run: bool
    own_fixtures: bool
    """The job shares none, so that their set-up is sampled too."""


class NativeTask(NamedTuple):
    """What a job of the native check does, beyond one that measures the figures which a test names."""

    budget: float = 0.1
    """For a region's later runs, in seconds."""
    later_runs: Mapping[Region, int] = {}
    """How many to make, where the other side or the counting has settled that."""
    in_turns: bool = False
    """Nothing may run beside it, and afterwards its side must own nothing that the other side needs."""
    budget_of_warmup: float = 0.0
    """For as many runs as counting would make, if they do not fit in `budget`."""
    sampling: Sampling | None = None
    """With it, the job finds lines instead of measuring."""


class Preparation(NamedTuple):
    """What the steps before a test cost natively."""

    modules: Mapping[str, ImportedModule] = {}
    fixtures: Cost = Cost()


class Job(NamedTuple):
    test: str
    backend: str | None = None
    """None counts nothing."""
    groups: Pass = ()
    derived: tuple[Event, ...] = ()
    """As in `Request`."""
    launcher: Launcher = Launcher()
    """For its worker, if it runs in one."""
    scope: Scope = Scope()
    repeats: Repeats = Repeats()
    body: bool = True
    """Measure the body, unless it turns out to measure regions."""
    affinity: tuple[int, ...] | None = None
    sample: str | bool = False
    """Take a capture instead of counting."""
    profiling: Profiling = "none"
    layout: int = 0
    """Jobs with different layouts run in different workers, with every object at another address."""
    absent: tuple[Reading, ...] = ()
    """What the test names and this pass does not count, with the reason."""
    known: Mapping[Region, tuple[Reading, ...]] = {}
    """What earlier passes counted, for the test to read."""
    formulas: Mapping[str, str] = {}
    counter_specs: tuple[str, ...] = ()
    """What `pmu_counters` opens beside what it is given."""
    growth_event: str | None = None
    """The exact event that `pmu.scaling` judges."""
    idle_because: str | None = None
    """Why no figure at all is to be had, whatever its name."""
    stops_if_compiling: bool = False
    """If its first run compiles a module, it makes no further runs, since it is then to be run again."""
    native: NativeTask | None = None


def readings_by_region(measurements: Iterable[Measurement]) -> dict[Region, tuple[Reading, ...]]:
    """`Job.known` for a run that follows the measured ones, since the test may read its counts."""
    known: dict[Region, tuple[Reading, ...]] = {}
    for each in measurements:
        known[each.region] = (*known.get(each.region, ()), *each.readings)
    return known


class Fixtures(NamedTuple):
    """Those of a test's wider fixtures whose set-up it shares with the tests that have equal ones."""

    names: tuple[str, ...]
    variant: str
    """What tells them from others of the same names, such as their parameters."""


class RegionResult(NamedTuple):
    """Every tally of one region in one pass."""

    region: Region
    backend: str | None
    first: Tally
    rounds: tuple[Tally, ...] = ()
    """Empty if the region was not meant to be repeated."""
    warmup: int = 0
    warmup_given: bool = False
    notes: tuple[Note, ...] = ()
    per_run: bool = True
    """It has one tally for each run of the test, as against `pmu(fn)`, which repeats by itself."""
    own_events: bool = False
    """It names its events by itself, as `pmu_counters` does."""
    later: tuple[Tally, ...] = ()
    """The runs that a mean is taken over."""
    collecting: Tally | None = None
    """The run with the garbage collector on."""


class PassResult(NamedTuple):
    regions: tuple[RegionResult, ...] = ()
    failure: str | None = None
    """Why the first run did not pass, in one line. The regions are then partial."""
    not_counted: str | None = None
    """The test stopped because it asked for a figure that was not counted."""
    notes: tuple[Note, ...] = ()
    conditions: Mapping[str, Mapping[str, str]] = {}
    """By back end."""
    unpinned: tuple[str, ...] = ()
    recorded: Mapping[str, tuple[Number, Number]] = {}
    """What the test gave to `pmu.record`, in its first run and in its last."""
    reports: Any = None
    """What pytest said of the first run. Only the plugin looks inside."""
    status: Status | None = None
    """How that run ended, unless it passed."""
    error: str | None = None
    """Why the job could not be run, or did not get to its end."""
    may_rerun: bool = True
    """False after a kind of failure that the user wants no rerun for."""
    compiled: bool = False
    """The test imported a module that had no cached bytecode, and now has."""
    preparation: Preparation = Preparation()
    hits: Mapping[int, int] = {}
    """In a worker that watches a change: how often each probe was hit, by the test or on the way to it."""


class RunStopped(Exception):
    """A test ended the whole run with `pytest.exit`. The arguments are its reason and exit status."""


class Executor(Protocol):
    """Runs jobs on one version of the code, in pytest's process or in workers."""

    @property
    def root(self) -> Path:
        """The project's folder that has this code."""

    def run(self, jobs: Sequence[Job], activity: str, on_result: Callable[[Job, PassResult], None]) -> None:
        """In any order. `activity` is for the line that shows the progress."""
