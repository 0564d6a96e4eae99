"""Writing a session, in either form, in one atomic step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from pytest_pmu.errors import SessionError
from pytest_pmu.files import locked, replacing
from pytest_pmu.model import Measurement, Session
from pytest_pmu.sessions import limits, records
from pytest_pmu.sessions.codec import measurement_to_json
from pytest_pmu.sessions.fields import Json
from pytest_pmu.sessions.frames import capture_frame
from pytest_pmu.sessions.slimming import slim

DEFAULT_LEVEL = 6
LEVELS = range(1, 23)


def write_session(path: Path, session: Session, level: int = DEFAULT_LEVEL) -> None:
    """Plain if the name ends in .jsonl, else compressed. It waits for whoever is changing that file."""
    with locked(path):
        write_holding_lock(path, session, level)


def write_holding_lock(path: Path, session: Session, level: int = DEFAULT_LEVEL) -> None:
    """`write_session` for a caller that is inside `locked(path)`."""
    if path.suffix.lower() == ".jsonl":
        write_plain(path, session)
    else:
        write_compressed(path, session, level)


def write_plain(path: Path, session: Session) -> None:
    encoder = LineEncoder()
    lines = [encoder.line(slim(measurement)) for measurement in _in_order(session)]
    # This form is committed, and no rule can find every secret in an exception's text.
    statuses = {
        test: each._replace(cause=each.brief or each.cause) for test, each in session.statuses.items()
    }
    start = [records.header_line(session), *encoder.new_conditions(), *records.status_lines(statuses)]
    with replacing(path) as file:
        file.writelines(_within_limits([*start, *lines]))
        file.write(records.END)


def write_compressed(path: Path, session: Session, level: int = DEFAULT_LEVEL) -> None:
    measurements = _in_order(session)
    with replacing(path) as file:
        frames = FrameWriter(file.write, level)
        # A frame of its own, so that the header can be read and verified without the rest.
        frames.text(_within_limits([records.header_line(session)]))
        # Captures go before the lines: wherever the file is cut short, the end marker is lost.
        places = [frames.capture(measurement) for measurement in measurements]
        body = LineEncoder().lines(measurements, places)
        frames.stream(
            file, _within_limits(chain(records.status_lines(session.statuses), body, [records.END]))
        )


class LineEncoder:
    """Measurements as lines that refer to their conditions by id."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._new: list[bytes] = []

    def lines(self, measurements: Iterable[Measurement], capture_places: Iterable[Json]) -> Iterator[bytes]:
        """Each measurement's line, preceded by that of its conditions where they are new."""
        for measurement, place in zip(measurements, capture_places, strict=True):
            line = self.line(measurement, place)
            yield from self.new_conditions()
            yield line

    def line(self, measurement: Measurement, capture_place: Json | None = None) -> bytes:
        line = self._line(measurement, capture_place)
        if len(line) <= limits.MAX_LINE:
            return line
        # Better to give up deep stacks than the measurement.
        return self._line(replace(measurement, profiles=slim(measurement).profiles), capture_place)

    def new_conditions(self) -> list[bytes]:
        """The lines that must precede the measurements encoded since the last call."""
        lines, self._new = sorted(self._new), []
        return lines

    def _line(self, measurement: Measurement, capture_place: Json | None) -> bytes:
        record = measurement_to_json(measurement, payload=False)
        if capture_place:
            record["capture"] |= capture_place
        if measurement.conditions:
            name, line = records.conditions_line(tuple(measurement.conditions.items()))
            record["conditions"] = name
            if name not in self._known:
                self._known.add(name)
                self._new.append(line)
        return records.to_line(record)


class FrameWriter:
    def __init__(self, write: Callable[[bytes], object], level: int) -> None:
        import zstandard

        if level not in LEVELS:
            raise SessionError(f"{level} is not a zstd compression level. Give {LEVELS[0]} to {LEVELS[-1]}.")
        self._write = write
        self._compressor = zstandard.ZstdCompressor(level=level, write_checksum=True)
        self._captures = 0

    def text(self, lines: Iterable[bytes]) -> None:
        """Write the lines as one frame."""
        self._write(self._compressor.compress(b"".join(lines)))

    def stream(self, file: BinaryIO, lines: Iterable[bytes]) -> None:
        """As `text`, without holding all the lines in memory."""
        with self._compressor.stream_writer(file, closefd=False) as stream:
            for line in lines:
                stream.write(line)

    def capture(self, measurement: Measurement) -> Json:
        """Write the measurement's capture, if it has one, and say where it is."""
        if measurement.capture is None:
            return {}
        payload = measurement.capture.load()
        if len(payload) > limits.MAX_CAPTURE:
            raise SessionError(
                f"the capture of {measurement.test!r} is over {limits.MAX_CAPTURE // limits.MIB:,} MiB, "
                "the limit. Sample with a longer period."
            )
        self._write(capture_frame(self._compressor.compress(payload)))
        self._captures += 1
        return {"frame": self._captures - 1, "size": len(payload), "crc32": crc32(payload)}


def _in_order(session: Session) -> list[Measurement]:
    measurements = sorted((*session.measurements, *session.kept), key=lambda measurement: measurement.key)
    for one, other in pairwise(measurements):
        if one.key == other.key:
            raise SessionError(
                f"{one.test!r} has two measurements of the same region on {one.backend}. "
                "Nothing was written. Give each test and each region a name of its own."
            )
    return measurements


def _within_limits(lines: Iterable[bytes]) -> Iterator[bytes]:
    size = len(records.END)
    for number, line in enumerate(lines, 2):
        size += len(line)
        if size > limits.MAX_TEXT or number > limits.MAX_LINES or len(line) > limits.MAX_LINE:
            raise SessionError(
                "the session would be too large to read back. Nothing was written. "
                "Record the suite in shards, or with fewer rounds."
            )
        yield line
