"""What pytest's process and a measuring child say to each other, over a socket that only they hold."""

import os
import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_pmu.plugin.runner.job import Outcome

_LENGTH = struct.Struct("=Q")


@dataclass(frozen=True, slots=True)
class Briefing:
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


@dataclass(frozen=True, slots=True)
class Ready:
    fingerprints: Mapping[str, int | None]
    """Of each test that the child collected."""
    errors: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Progress:
    """A run begins."""

    timeout: float | None


@dataclass(frozen=True, slots=True)
class TakeDumps:
    folder: Path
    pattern: str


@dataclass(frozen=True, slots=True)
class Finished:
    outcome: Outcome
    """With its reports serialised."""
    warnings: tuple[tuple[str, str, str, str, int], ...]
    """Each as its text, its category's module and name, its file and its line."""


@dataclass(frozen=True, slots=True)
class Release:
    """Tear down the fixtures that a test does not share; all, if there is none."""

    keep_for: str | None


@dataclass(frozen=True, slots=True)
class Released:
    error: Mapping[str, Any] | None
    sections: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Stopped:
    """The test ended the whole run, with `pytest.exit` or, without a reason, KeyboardInterrupt."""

    reason: str | None
    returncode: int | None = None


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def send(self, message: object) -> None:
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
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
