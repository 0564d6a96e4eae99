"""What pytest's process and a worker say to each other, over a socket that only they hold.

The worker is sent a `Briefing` and answers `Ready`. It then answers each `Job` with a `PassResult` or a
`PmuError`, each `Release` with `Released`, and ends when the socket closes. It may first send `Progress`.
"""

import pickle
from collections.abc import Mapping
from io import BytesIO
from itertools import repeat
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.events.event import Encoding, Event, EventGroup
from pytest_pmu.model import Scope
from pytest_pmu.workers.surroundings import Surroundings

MODULES_FILE = "modules"  # in a worker's folder, written as it ends
CAPTURE_FILES = ("stdout", "stderr")  # there too: the files of pytest's capture
# Runs that follow each other sooner share one `Progress`, since a message costs milliseconds under valgrind.
SECONDS_BETWEEN_REPORTS = 0.5


class Briefing(NamedTuple):
    """It is the same whether the run records or compares, since it shapes the worker's heap."""

    surroundings: Surroundings
    tables: Path | None
    formulas: Mapping[str, str]
    timeout: float | None
    tests: Mapping[str, str]
    """The file of each test that it may be asked to run."""
    known_files: frozenset[str]
    """The ids of those files, without the ones that are new since the baseline."""
    workerinput: Mapping[str, Any] | None
    """xdist's."""
    random_seed: object
    """pytest-randomly's."""
    launcher: Launcher = Launcher()
    folder: Path = Path()
    basetemp: Path | None = None


class Ready(NamedTuple):
    fingerprints: Mapping[str, int | None]
    """Of the parameters of each test that the worker collected."""
    errors: tuple[str, ...]


class Progress(NamedTuple):
    """A run begins."""

    timeout: float | None


class Release(NamedTuple):
    """Tear down the fixtures that a test does not share; all, if there is none."""

    keep_for: str | None


class Released(NamedTuple):
    error: Mapping[str, Any] | str | None = None
    """A serialised report, or why the worker was lost."""
    sections: tuple[tuple[str, str], ...] = ()


def _by_constructor(value: Any) -> tuple[Any, tuple[Any, ...]]:
    return type(value), tuple(map(getattr, repeat(value), value.__match_args__))


# pickle's own way with frozen dataclasses is slow, and a worker may run Python a hundred times slower.
_REDUCERS: dict[type, Any] = dict.fromkeys((Encoding, Event, EventGroup, Scope), _by_constructor)


def send(connection: Connection, message: object) -> None:
    pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(message)
    connection.send_bytes(buffer.getvalue())
