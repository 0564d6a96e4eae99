"""What pytest's process and a worker say to each other, over a socket that only they hold.

A worker is sent a `Briefing`, and then steps and jobs, each of which it answers. After `Fork`, its fork does
the answering, until `End`. Any answer may follow `RunBegins` or `NewModules`. It ends when the socket closes.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from itertools import repeat
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.backends.protocol import Cost, ImportedModule, Launcher
from pytest_pmu.events.event import Encoding, Event, EventGroup
from pytest_pmu.measure.job import Fixtures, Job
from pytest_pmu.model import Scope, Status
from pytest_pmu.workers.probes import Watch
from pytest_pmu.workers.start import Start

CAPTURE_FILES = ("stdout", "stderr")  # in a worker's folder: the files of pytest's capture
TEMPORARY = "tmp"  # there too: its TMPDIR
# Runs that follow each other sooner share one `RunBegins`, since a message costs milliseconds under valgrind.
SECONDS_BETWEEN_REPORTS = 0.5


class Briefing(NamedTuple):
    """It lists no tests, so that the worker's state cannot depend on which are selected."""

    start: Start
    tables: Path | None
    formulas: Mapping[str, str]
    timeout: float | None
    steady: bool
    """As in `Settings`."""
    random_seed: object
    """pytest-randomly's."""
    workerinput: Mapping[str, Any] | None = None
    """xdist's."""
    working_tree: tuple[str, str] | None = None
    """Under --pmu-against: the user's, and the checkout that stands for it."""
    test_file: str | None = None
    """pytest starts with the conftest.py files that it would for this file, whichever paths it is given."""
    launcher: Launcher = Launcher()
    folder: Path = Path()
    watch: Watch | None = None
    """The change that its tests may reach."""


@dataclass(frozen=True)
class Calibrate:
    """A step: get ready to count as this job does."""

    kind: object
    job: Job = field(compare=False)


@dataclass(frozen=True)
class Collect:
    """A step: collect one file. The answer is `Collected`."""

    file: str


@dataclass(frozen=True)
class SetUp:
    """A step: set up some of a test's fixtures. The answer is `FixturesReady`."""

    fixtures: Fixtures
    test: str = field(compare=False)


class ListTests(NamedTuple):
    """Collect what pytest's arguments select. The answer is `Listed`."""


class Survey(NamedTuple):
    """Run these of the listed tests one after another, in this process. The answer is `Surveyed`."""

    tests: tuple[str, ...]
    following: str
    """The test that the next `Survey` begins with."""


class Fork(NamedTuple):
    """The answer is the fork's process id, or else a text: what the process has that rules one out."""


class End(NamedTuple):
    """The fork is to tear down its fixtures and exit. Its parent then says `Ended`."""


class Ended(NamedTuple):
    status: int
    """Negative for a signal."""
    changed_open_files: bool
    """The fork has read or written a file that its parent has open."""


class Collected(NamedTuple):
    parameters: Mapping[str, str]
    """The checksum for each test."""
    error: str = ""
    status: Status | None = None
    """That of the error."""
    modules: Mapping[str, ImportedModule] = {}
    """All that the process has imported, if it times that."""
    owns_something: bool = False
    """It has a socket or a lock, which the same process on the other side may need."""


class FixturesReady(NamedTuple):
    has_sockets: bool
    cost: Cost


class Listed(NamedTuple):
    tests: Mapping[str, bool]
    """Each with whether it is gated: it has the marker, and no mark skips it."""
    files: tuple[str, ...]
    """Those that were collected without an error."""
    failed: tuple[str, ...] = ()


class Surveyed(NamedTuple):
    hits: dict[str, dict[int, int]]
    """For each test that passed: how often its body hit each probe, and 0 where only its fixtures did."""
    seconds: dict[str, float]
    at_import: dict[int, str]
    """The probes that were hit before any test ran, each with the file or folder that first did it."""


class RunBegins(NamedTuple):
    timeout: float | None


class NewModules(NamedTuple):
    modules: Mapping[str, str]
    """The file of each one that is new since the last such message."""


def _by_constructor(value: Any) -> tuple[Any, tuple[Any, ...]]:
    return type(value), tuple(map(getattr, repeat(value), value.__match_args__))


# pickle's own way with frozen dataclasses is slow, and a worker may run Python a hundred times slower.
_REDUCERS: dict[type, Any] = dict.fromkeys((Encoding, Event, EventGroup, Scope), _by_constructor)


def send(connection: Connection, message: object) -> None:
    pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(message)
    connection.send_bytes(buffer.getvalue())
