"""All that differs between back ends. A new one subclasses `Backend`, and gets a line in `choice.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

from pytest_pmu.backends.checks import Check
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Frame, Measurement, Note, Scope, Tally
from pytest_pmu.unpatched import sys

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from pytest_pmu.counters.probe import Fault
    from pytest_pmu.native.allocator import Allocator

Conditions = Mapping[str, str]
"""What changes counts, by name. Measurements are compared only if theirs are equal."""
ALLOCATOR_CONDITION = "fixed-cost allocator"
COPIES_CONDITION = "the counting of large copies"

Profiling = Literal["none", "beside counts", "instead of counts"]
"""Whether a meter is to find costs by function. "beside counts" asks only for what changes no count."""


class Meter(Protocol):
    """Open counters for one pass. Each span of work is `prepare`, `begin`, `end`, `collect`.

    The tail of `begin` and the head of `end` are counted with the work, so they must be short and cost
    the same every time: callers measure an empty span once and subtract it. A meter's spans never nest.
    """

    def prepare(self) -> None: ...

    @property
    def begin(self) -> Callable[[], object]: ...

    @property
    def end(self) -> Callable[[], object]: ...

    def collect(self) -> Tally: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class ProcessContext:
    """What a back end knows of the process that it measures in."""

    root: Path
    """The project's folder."""
    unpinned: tuple[str, ...] = ()
    """What could not be held still in this process, such as "hash seed"."""
    folder: Path | None = None
    """Only in a worker: the private folder that its launcher is given too."""
    launcher: "Launcher | None" = None
    """Only in a worker: what started it."""


class Cost(NamedTuple):
    """What a step before a test took natively."""

    cpu_time: int = 0
    wall_time: int = 0
    resident_bytes: int = 0


class ImportedModule(NamedTuple):
    importer: str
    frame: Frame
    checksum: int
    cost: Cost
    """Without the imports that it caused."""
    imports: frozenset[str] = frozenset()
    """The modules that it asks for, whether they had been loaded already or not."""


@dataclass(frozen=True)
class Launcher:
    """How a worker process is started, and what pytest's process does for it. This one adds nothing.

    Jobs with equal launchers share a worker. `folder` is always the worker's private folder.
    """

    leaves_hooks: bool = False
    """Its jobs leave the interpreter changed, which would be in the counts of any other job."""
    allocator: "Allocator | None" = field(default=None, kw_only=True)
    """It is preloaded. See `with_allocator`."""
    notes: tuple[Note, ...] = field(default=(), kw_only=True, compare=False)
    """For the measurements that its worker takes."""
    why_no_allocator: str = field(default="", kw_only=True, compare=False)
    """Why the allocator is wanted and cannot be used here, with the remedy."""
    times_preparation: bool = field(default=False, kw_only=True)
    """Its worker tells what importing and the shared fixtures have cost."""

    slowdown: ClassVar[float] = 1.0
    """How many times slower than natively everything in the worker may run."""
    fixes_addresses: ClassVar[bool] = False
    random_addresses: ClassVar[bool] = False
    seconds_between_looks: ClassVar[float] = 0.1
    """How often `look_at` is called."""
    label: ClassVar[str] = ""
    """For messages, after "The measuring process"."""
    withheld: ClassVar[tuple[str, ...]] = ()
    """The environment variables that its command must not see."""

    def command(self, folder: Path, root: Path) -> list[str]:
        """The words that go before the interpreter's. `root` is the project's folder."""
        return []

    def environment(self) -> Mapping[str, str]:
        return self.allocator.environment() if self.allocator else {}

    def why_no_free_events(self) -> str | None:
        """Why `Backend.free_events` are not counted in its worker, with the remedy."""
        return None

    def enter(self) -> None:
        """Called in the worker before pytest starts."""
        if self.allocator:
            self.allocator.enter()

    def look_at(self, folder: Path, pid: int) -> None:
        """Called in pytest's process while it waits for the worker's process `pid`."""

    def with_profiles(self, folder: Path, tally: Tally, root: Path) -> Tally:
        """Turn the `raw_profile` of a tally of the latest job into profiles."""
        return tally

    def forget_job(self, folder: Path) -> None:
        """Remove what was kept for `with_profiles`."""

    def explain_death(self, folder: Path, pid: int, status: int, output: str) -> str:
        """What it knows of why the worker died. `status` is negative for a signal."""
        return ""


class Terms(NamedTuple):
    """What a back end chooses its method of counting from, beside what this machine has."""

    pinned: bool
    """The figures will be compared, and are taken in workers."""
    one_run: bool
    """The test may run only once, so there can be no further pass."""


class Backend(ABC):
    """A way to count events. Repeats, passes and processes are arranged by `measure/` and `workers/`."""

    name: ClassVar[str]
    default_event: ClassVar[str] = "instructions"
    free_events: ClassVar[str]
    """What is counted beside the default event at no cost, in a test that names none."""
    needs_worker: ClassVar[bool] = False
    """It counts only in a process that its launcher has started."""
    slowdown: ClassVar[float] = 1.0
    """How many times slower than natively counted code may run. Timeouts are stretched by it."""
    work_per_second: ClassVar[float]
    """The work that one second of --pmu-max-time buys. It is fixed, so that no machine changes it."""
    # Python 3.11 specialises a function on its eighth call, later versions on about the second.
    warmup: ClassVar[int] = 8 if sys.version_info < (3, 12) else 4
    """The runs after which its counts are steady."""
    children_inherit_meters: ClassVar[bool] = False
    """A process that starts while a meter is open is counted by it from then on."""
    leaves_process_alone: ClassVar[bool] = False
    """The garbage collector, tracers and a fork server go on in its regions."""

    @abstractmethod
    def claims(self, event: Event, *, chosen: bool) -> bool:
        """Whether the event is this back end's to count or refuse. `chosen` is that the user named it."""

    @abstractmethod
    def why_not(self, event: Event) -> str | None:
        """Why it cannot count the event here, with the remedy; None if it can."""

    def fault(self, event: Event) -> "Fault | None":
        """What kind of fault `why_not` tells of. None where the machine only lacks something."""
        return None

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        """Split groups into as few passes as fit, keeping each set of names in one pass where it can."""
        return [tuple(groups)]

    @abstractmethod
    def launcher(self, groups: Pass, scope: Scope) -> Launcher:
        """For the worker in which this pass runs."""

    def with_launchers(
        self, passes: Sequence[Pass], scope: Scope, terms: Terms
    ) -> list[tuple[Pass, Launcher]]:
        """The passes to run. One may be added that counts exact events again, by themselves."""
        return [(groups, self.launcher(groups, scope)) for groups in passes]

    def with_extras(
        self, groups: Pass, launcher: Launcher, wanted: Sequence[Event]
    ) -> tuple[list[Event], Launcher]:
        """Those of the extra figures that this pass can give without a change to its counts, and how."""
        return [], launcher

    def in_collector_run(self, groups: Pass) -> Pass:
        """What a pass counts in its one run with the garbage collector on."""
        return groups

    def needs_worker_for(self, groups: Pass) -> bool:
        return self.needs_worker

    @abstractmethod
    def conditions(self) -> Conditions:
        """What changes the counts, as the measuring process sees it."""

    def method(self, groups: Pass, context: ProcessContext) -> Conditions:
        """The further conditions of one pass."""
        return {}

    @abstractmethod
    def checks(self) -> list[Check]:
        """Work of known size, by which `pytest-pmu doctor` tells whether this back end counts correctly."""

    def calibrates(self, event: Event) -> bool:
        """Whether an empty span counts the same each time, so that this cost can be subtracted."""
        return True

    @abstractmethod
    def open(
        self, groups: Pass, scope: Scope, context: ProcessContext, profiling: Profiling = "none"
    ) -> Meter:
        """An event that cannot be counted raises nothing: its readings carry the reason."""

    @abstractmethod
    def run_command(
        self, groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
    ) -> "tuple[CompletedProcess[Any], Tally]":
        """`subprocess.run(argv, **options)`, and the counts of the program with all that it starts."""

    def work_in(self, tally: Tally) -> float | None:
        """The work that a span did, in the unit of `work_per_second`. None if it is not known."""
        return tally.work

    def warms_itself(self, tally: Tally) -> bool:
        """Whether the span that has just ended is so long that one run can warm its code up."""
        return False

    def end_warmup(self) -> bool:
        """Have the code of such a span specialised in its next run. False if that cannot be done."""
        return True

    def profiles_in_rounds(self, measurement: Measurement) -> bool:
        """Whether its rounds give costs by Python function. If not, a further run counts bytecodes."""
        return False
