"""The file that a run adds to as tests finish, so that a kill or a full disk loses none of them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Measurement, Session
from pytest_pmu.sessions import records
from pytest_pmu.sessions.writer import FrameWriter, LineEncoder

_FASTEST = 1


class Journal:
    """Each entry is a zstd frame of its own, so an incomplete last entry does not spoil the others."""

    def __init__(self, target: Path, header: Session) -> None:
        # Absolute, because tests change directory. Random, so that a killed run's journal is not overwritten.
        self.path = target.absolute().with_name(f"{target.name[:100]}.{os.urandom(3).hex()}.journal")
        self._header = header
        self._encoder = LineEncoder()
        self._frames: FrameWriter | None = None
        self._file: FileIO | None = None
        self._failure: SessionError | None = None

    def add(self, test: str, measurements: Sequence[Measurement]) -> None:
        """Append a test's measurements. They replace its earlier ones, so an empty list removes the test."""
        if self._failure:  # nothing after an incomplete frame could be read
            raise self._failure
        try:
            if self._frames is None:
                self._frames = FrameWriter(self._write, _FASTEST)
                self._frames.text([records.header_line(self._header, journal=True)])
            places = [self._frames.capture(each) for each in measurements]
            self._frames.text([*self._encoder.lines(measurements, places), records.finished_line(test)])
        except OSError as error:
            self._failure = SessionError(
                f"cannot write the journal {self.path}: {error.strerror or error}. "
                "Record to a folder that you may write to and that has room."
            )
            raise self._failure from error

    def close(self) -> None:
        """Keep the file, for `pytest-pmu merge` to recover."""
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._file = None

    def discard(self) -> None:
        self.close()
        with suppress(OSError):
            self.path.unlink()

    def _write(self, data: bytes) -> None:
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(self.path, "a")  # unbuffered: a forked child has nothing to flush twice
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
