"""What pytest's process and a measuring child say to each other, over a socket that only they hold.

Under valgrind the child runs Python a hundred times slower, so messages are tuples, and pickle's slow ways
with paths, counters and frozen dataclasses are avoided.
"""

import os
import pickle
import struct
from collections.abc import Mapping
from io import BytesIO
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.events.event import Encoding, Event, EventGroup
from pytest_pmu.model import Scope
from pytest_pmu.plugin.runner.job import Job, Outcome, Repeats, Series

_LENGTH = struct.Struct("=Q")


class Briefing(NamedTuple):
    """The first message to a child."""

    arguments: tuple[str, ...]
    tests: Mapping[str, str]
    """The file of each test that it may be asked to run."""
    renamed: Mapping[str, str]
    """The baseline's id for a test, where the two differ."""
    root: Path
    rootdir: Path
    basetemp: str | None
    tables: Path | None
    formulas: Mapping[str, str]
    workerinput: Mapping[str, Any] | None
    random_seed: object
    dump_folder: Path | None = None
    """Only under valgrind."""


class Ready(NamedTuple):
    fingerprints: Mapping[str, int | None]
    """Of each test that the child collected."""
    errors: tuple[str, ...]


class Progress(NamedTuple):
    """A run begins."""

    timeout: float | None


class TakeDumps(NamedTuple):
    folder: str
    pattern: str


class Finished(NamedTuple):
    outcome: Outcome
    """With its reports serialised."""
    warnings: tuple[tuple[str, str, str, str, int], ...]
    """Each as its text, its category's module and name, its file and its line."""


class Release(NamedTuple):
    """Tear down the fixtures that a test does not share; all, if there is none."""

    keep_for: str | None


class Released(NamedTuple):
    error: Mapping[str, Any] | None
    sections: tuple[tuple[str, str], ...]


class Stopped(NamedTuple):
    """The test ended the whole run, with `pytest.exit` or, without a reason, KeyboardInterrupt."""

    reason: str | None
    returncode: int | None = None


def _by_constructor(value: Any) -> tuple[Any, tuple[Any, ...]]:
    return type(value), tuple(map(getattr, repeat(value), value.__match_args__))


_FREQUENT = (Encoding, Event, EventGroup, Job, Outcome, Repeats, Scope, Series)
_REDUCERS: dict[type, Any] = dict.fromkeys(_FREQUENT, _by_constructor)


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def send(self, message: object) -> None:
        pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = _REDUCERS
        pickler.dump(message)
        payload = buffer.getvalue()
        rest = memoryview(_LENGTH.pack(len(payload)) + payload)
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def receive(self) -> Any:
        """Raises EOFError once the other side has gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self.descriptor, min(size - len(data), 1 << 20))):
                raise EOFError
            data += chunk
        return data
