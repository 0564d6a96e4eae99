"""The types that data flows through: Reading → Measurement → Session → Comparison → Outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Protocol

from pytest_pmu.stacks import Frame as Frame
from pytest_pmu.stacks import Line as Line
from pytest_pmu.stacks import LineChange as LineChange
from pytest_pmu.stacks import Note as Note
from pytest_pmu.stacks import Profile as Profile
from pytest_pmu.stacks import Stack as Stack
from pytest_pmu.stacks import sampling_warnings

Number = int | float

Kind = Literal["exact", "faults", "varying", "metric"]
"""How a figure behaves: the same work gives the same `exact` count, nearly the same `faults`, and any
`varying` one (cycles, clocks, misses)."""

Verdict = Literal[
    "unchanged", "improved", "regressed", "accepted", "inconclusive", "new", "missing", "not-comparable"
]
FAILING_VERDICTS: frozenset[Verdict] = frozenset({"regressed", "not-comparable"})

OUTPUT_CONDITION, LOGGING_CONDITION = "pytest's capture of output", "pytest's logging"
LIBC_CONDITION, SETTINGS_CONDITION = "libc", "the environment"
OPTIONAL_CONDITIONS = frozenset({OUTPUT_CONDITION, LOGGING_CONDITION, LIBC_CONDITION, SETTINGS_CONDITION})
"""Conditions that are not always recorded, and so are compared only if both sides have them."""


class Reading(NamedTuple):
    """One event's count or one metric's value, or the reason why there is none.

    Use its fields by name. It is a tuple only because that is quicker to make, and their order may change.
    """

    name: str
    value: Number | None = None
    """Scaled, and without the measurement's own cost. None when not counted."""
    reason: str | None = None
    """Why there is no value, and the remedy."""
    kind: Kind = "varying"
    unit: str = ""
    """Empty for a plain count; "ns" for every time."""
    backend: str = ""
    raw: int | None = None
    """What the counter said, before any scaling or adjustment."""
    enabled: int = 0
    running: int = 0
    """Nanoseconds that the kernel had the event enabled, and on a counter. Both 0 if it has no such times."""
    group: int | None = None
    """Readings with the same number were scheduled together."""
    encoding: str = ""
    """What the name resolved to, or a metric's formula. Different encodings are not comparable."""
    system_wide: bool = False
    incidental: bool = False
    """The test did not name it. Unless it is `extra`, it came free and is not gated by default."""
    rounds: tuple[Number, ...] = ()
    first: Number | None = None
    """The value in the first run, before any warm-up."""
    noise: Number | None = None
    """How far the value may move on unchanged code, in its own unit. None when not gauged."""
    drift: Number | None = None
    """The same from process to process, known once a change has been measured again."""
    extra: bool = False
    """It is one of the figures of `pmu_also`, which are gated without being named."""

    @property
    def ratio(self) -> float:
        """The share of the time that the event was on a counter."""
        return self.running / self.enabled if self.enabled else 1.0

    @property
    def estimated(self) -> bool:
        """Whether the value was scaled up from a part of the time."""
        return self.value is not None and self.running < self.enabled


@dataclass(frozen=True, slots=True)
class ThreadRow:
    """One thread's share of a region."""

    tid: int
    name: str
    values: Mapping[str, Number]


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose work is counted."""

    threads: bool = True
    children: bool = True
    pid: int | None = None
    cpus: tuple[int, ...] | None = None
    per_thread: bool = False


@dataclass(frozen=True, slots=True)
class Capture:
    """A region's samples. Only `load` reads the payload, which is opaque to sessions."""

    events: tuple[str, ...]
    samples: int
    lost: int
    throttled: int
    load: Callable[[], bytes] = field(compare=False, repr=False)

    @property
    def warnings(self) -> tuple[Note, ...]:
        return sampling_warnings(self.samples, self.lost, self.throttled)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker to send it: `load` may be a closure."""
        return Capture, (self.events, self.samples, self.lost, self.throttled, partial(bytes, self.load()))


class Tally(NamedTuple):
    """The counts between a meter's `begin` and its next `end`, with the meter's own cost still in them."""

    readings: tuple[Reading, ...]
    """One for each event, in the order in which they were named."""
    notes: tuple[Note, ...] = ()
    profile: Profile | None = None
    native_profile: Profile | None = None
    """By native function, where `profile` has the same cost by Python function."""
    capture: Capture | None = None
    raw_profile: tuple[Any, ...] = ()
    """The back end's own data, which its launcher turns into a profile in pytest's process."""
    work: int | None = None
    """The instructions or bytecodes that ran, whichever events were asked for. None if unknown."""
    imports: int = 0
    """How many modules were imported."""
    started_processes: bool = False
    retained: int | None = None
    """How many more bytes were held at its end than at its start. None if unknown."""
    collections: int = 0
    """How often the garbage collector ran. While it is off, those are calls of `gc.collect`."""
    extra_profiles: tuple[Profile, ...] = ()
    """Of other events than the one that `profile` has."""


class Acceptance(NamedTuple):
    """A rise, or a test's leaving the gate, that someone has allowed for one change."""

    text: str
    """Such as "test_parse +5%"."""
    origin: str
    """Such as "commit 3f2a9c1" or "--pmu-accept"."""
    merged_as: str = ""
    """The commit that has merged or reverted its change, as a squash does. It then allows nothing."""

    @property
    def line(self) -> str:
        return f"Pmu-Accept: {self.text}"


@dataclass(frozen=True, slots=True)
class Measurement:
    """One region of one test on one back end, over all its rounds."""

    test: str
    region: str | None
    """None for the test's whole body."""
    backend: str
    readings: tuple[Reading, ...]
    conditions: Mapping[str, str] = field(default_factory=dict)
    """What changes this back end's counts (Python build, CPU model…). It must match to compare."""
    tolerances: tuple[str, ...] = ()
    """The marker's, as on the command line: "2%" or "NAME=2%"."""
    warmup: int = 0
    """Unmeasured runs before the rounds. A comparing run takes as many."""
    cached: bool = False
    """The steady count is far below the first run's: warm-up has erased the work."""
    unpinned: tuple[str, ...] = ()
    """What could not be held still, such as "hash seed"."""
    notes: tuple[Note, ...] = ()
    profiles: Sequence[Profile] = ()
    capture: Capture | None = None
    preceded_by: str = ""
    """Only in the sessions of releases that ran all tests in one process: a checksum of the earlier tests."""
    lazy_imports: bool = False
    """Its first run imported modules."""
    parameters: str = ""
    """A checksum of the test's parameters, by which a case is found again after its id has changed."""
    evidence: bool = False
    """Its test is unmarked, and was measured only to tell about the change since a revision."""

    @property
    def key(self) -> tuple[str, str, str]:
        """Unique within a session, and its sort order."""
        return (self.test, self.region or "", self.backend)

    @property
    def rounds(self) -> int:
        return max((len(reading.rounds) for reading in self.readings), default=0)

    @property
    def cold(self) -> bool:
        """Its figures are those of its first run."""
        return self.warmup == 0 and self.rounds == 1

    @property
    def values(self) -> dict[str, Number]:
        """What was counted, by name."""
        return {reading.name: reading.value for reading in self.readings if reading.value is not None}


class Status(NamedTuple):
    """What happened to a test that did not simply pass and get measured."""

    kind: Literal["failed", "skipped", "deselected", "unreached", "unmarked", "unrunnable", "gated"]
    """`failed` is by itself or by a bound, not by the gate. `unmarked` is collected but no longer measured.
    `unreached` needed no measuring, for the change since a revision.
    The last two are for a revision as the baseline. It has an `unrunnable` test, but cannot run today's
    version of it. It measures a `gated` test, which today's run does not."""
    cause: str = ""
    kept: bool = False
    """The session has its figures from an earlier run."""
    brief: str = ""
    """If `cause` quotes an exception: the same with its type and place instead, for what is published."""


# The causes are what reports count such tests as. The last two are of unmarked tests.
UNREACHED = Status("unreached", "not reached")
UNSAMPLED = Status("unreached", "not sampled")
UNMEASURABLE = Status("unreached", "not measurable")


@dataclass(frozen=True, slots=True)
class Session:
    """One run."""

    machine: Mapping[str, Any]
    measurements: tuple[Measurement, ...] = ()
    created: str = ""
    """ISO 8601, in UTC."""
    revision: Mapping[str, Any] = field(default_factory=dict)
    """`commit`, `branch`, `subject` and `dirty`, where the project is in git."""
    tolerances: tuple[str, ...] = ()
    """The run's, from its options and ini file, so that an offline comparison agrees with it."""
    passed: bool = True
    partial: bool = False
    """It stopped early or left out tests of its baseline, so it never becomes the default baseline."""
    statuses: Mapping[str, Status] = field(default_factory=dict)
    """By test. An id that ends in "::" or "/" stands for all in a class, file or folder."""
    strict: bool = False
    """It ran with --pmu-strict."""
    errors: tuple[Note, ...] = ()
    """What failed the run as a whole, rather than one of its tests."""
    against: str = ""
    """The commit that --pmu-against compared it with."""
    acceptances: tuple[Acceptance, ...] = ()
    kept: tuple[Measurement, ...] = ()
    """An earlier run's, of tests that this one left out. They count only when it is used as a baseline."""
    has_unmarked: bool = False
    """Some of its tests may have been measured because of an option such as --pmu-all, and not a marker."""
    unmeasured_changes: tuple[Frame, ...] = ()
    """The functions with an edit since the revision that no test measured."""
    edited_names: tuple[Frame, ...] = ()
    """The edited constants, imports and the like. One without a name is an edited data file that was read."""


@dataclass(frozen=True, slots=True)
class Culprit:
    """A function whose cost changed."""

    frame: Frame
    delta: int
    event: str
    """The unit of `delta`, which may differ from the row's."""
    sampled: bool = False
    at_least: bool = False
    """One side left the function out (see `Profile.floor`), so the change is `delta` or greater."""
    lines: tuple[LineChange, ...] = ()
    """The worst first, numbered as in the newer side's file."""


class TestLine(NamedTuple):
    """A line in a test's file."""

    file: str
    number: int
    text: str


@dataclass(frozen=True, slots=True)
class Row:
    """One figure of one region, in the baseline and now."""

    test: str
    region: str | None
    backend: str
    name: str
    base: Number | None
    new: Number | None
    verdict: Verdict | None
    """None for a figure that is reported but not gated."""
    unit: str = ""
    tolerance: str = ""
    """As the user would write it."""
    allowed: float | None = None
    """The tolerance as a fraction of `base`; negative when it guards against a fall."""
    noise: float | None = None
    """A fraction of `base`."""
    reason: str = ""
    """Why it is not comparable, or no longer measurable."""
    notes: tuple[Note, ...] = ()
    culprits: tuple[Culprit, ...] = ()
    acceptance: Acceptance | None = None
    """What made its verdict "accepted". One of its notes, with the code "accepted", says the same."""
    extra: bool = False
    """As in `Reading`."""
    suspects: tuple[Frame, ...] = ()
    """The project's functions that a rise may be blamed on, the likeliest first."""
    evidence: bool = False
    """As in `Measurement`."""
    line: TestLine | None = None
    """The one that the figure is of, for `line(…)`."""

    @property
    def moved(self) -> bool:
        """Whether it changed by more than its tolerance. Reports mention an extra figure only then."""
        return self.verdict not in (None, "unchanged", "new", "missing")

    @property
    def change(self) -> float | None:
        """A fraction of `base`. None without both figures, or for a rise from 0."""
        if self.base is None or self.new is None or self.verdict == "not-comparable":
            return None
        if self.base == 0:
            return 0.0 if self.new == 0 else None
        return (self.new - self.base) / abs(self.base)

    @property
    def detectable(self) -> float | None:
        """The smallest change, as a fraction of `base`, that would fail this row."""
        return None if self.allowed is None else max(abs(self.allowed), self.noise or 0.0)

    @property
    def fails(self) -> bool:
        return self.verdict in FAILING_VERDICTS


@dataclass(frozen=True, slots=True)
class Comparison:
    """A session held against its baseline."""

    base: Session
    new: Session
    rows: tuple[Row, ...]

    @property
    def compared(self) -> int:
        """How many gated figures, not extra ones, were on both sides. None must never be green."""
        return sum(row.verdict not in (None, "new", "missing") and not row.extra for row in self.rows)


class _OfRegion(Protocol):
    @property
    def test(self) -> str: ...
    @property
    def region(self) -> str | None: ...


def label(item: _OfRegion) -> str:
    """How messages name a region of a test."""
    return f"{item.test} ({item.region})" if item.region else item.test


class Uncompared(NamedTuple):
    """A test that was selected and that the baseline should have gated, but that was not compared in full."""

    test: str
    cause: str
    fails: bool


@dataclass(frozen=True, slots=True)
class Accounts:
    """What became of each test of the baseline and of the run. Every test is in exactly one of these."""

    compared: tuple[str, ...] = ()
    uncompared: tuple[Uncompared, ...] = ()
    new: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    not_gated: tuple[str, ...] = ()
    """Neither side has a figure that the gate applies to."""


@dataclass(frozen=True)
class Finding:
    """The rises that have one cause."""

    cause: Frame | None
    """None where nothing is to blame. The rows are then those of one test."""
    rows: tuple[Row, ...]
    """The worst effect first."""
    to_accept: str = ""
    """The `Pmu-Accept:` line for a red one."""
    may_be_quadratic: bool = False
    """A new loop or copy is to blame."""
    edited_names: tuple[Frame, ...] = ()
    """Where the cause itself is as it was: the edited definitions that the test's code mentions, or data."""

    @property
    def fails(self) -> bool:
        return self.rows[0].fails

    @cached_property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(row.test for row in self.rows))


@dataclass(frozen=True, slots=True)
class Outcome:
    """A run's one answer. `gate.judge.judge` makes it, and the exit status and all reports only read it."""

    verdict: Literal["passed", "failed", "nothing compared"]
    comparison: Comparison
    """Without a baseline it has no rows."""
    accounts: Accounts
    objections: tuple[Note, ...]
    """What fails the run beside its failing rows and uncompared tests."""
    warnings: tuple[Note, ...] = ()
    """What every report must say although it fails nothing, such as an acceptance that matches no test."""
    to_accept: tuple[str, ...] = ()
    """The `Pmu-Accept:` lines that would pass the red tests, to be shown whole."""
    findings: tuple[Finding, ...] = ()
    """The worst first."""
    files: tuple[str, ...] = ()
    """For a report's `pytest-pmu accept`: the paths of a stored baseline and of the run, if both have one."""

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"
