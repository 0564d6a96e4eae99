"""Reading a session or a journal. The content decides the form, not the file's name."""

import codecs
import gc
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Measurement, Profile, Session
from pytest_pmu.sessions import limits, records
from pytest_pmu.sessions.codec import measurement_from_json
from pytest_pmu.sessions.fields import Json, Malformed, is_integer
from pytest_pmu.sessions.frames import Damaged
from pytest_pmu.sessions.keeping import with_kept_apart
from pytest_pmu.sessions.profile_codec import DeferredProfiles, profiles_from_json
from pytest_pmu.sessions.redacting import redacted_file, redacted_value
from pytest_pmu.sessions.session_file import SessionFile
from pytest_pmu.sessions.slimming import without_capture

_RESTORE = "Restore it from version control or download it again, or record a new one with --pmu-record."
_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")


class Recovered(NamedTuple):
    session: Session
    was_journal: bool = False
    damage: str = ""
    """Why the journal could not be read to its last byte."""


def read_session(path: Path) -> Session:
    with collector_paused():
        return with_kept_apart(redacted_file(read_as_stored(path)))


def read_as_stored(path: Path) -> Session:
    """With any secrets that an earlier release wrote."""
    with _as_session_errors(path):
        parser = _Parser(SessionFile(path))
        if parser.is_journal:
            raise SessionError(
                f"{path} is the journal of a run that did not finish. To recover its measurements: "
                f"pytest-pmu merge -o recovered.pmu {shlex.quote(str(path))}"
            )
        return parser.session()


def read_header(path: Path) -> Session:
    """The session without its measurements and statuses, which are neither read nor verified."""
    with _as_session_errors(path):
        return redacted_file(_Parser(SessionFile(path)).header)


def recover(path: Path) -> Recovered:
    """A session, or all the tests that a journal holds whole."""
    with _as_session_errors(path):
        parser = _Parser(SessionFile(path))
        found = parser.journal() if parser.is_journal else Recovered(parser.session())
        return found._replace(session=with_kept_apart(redacted_file(found.session)))


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector: sessions hold no cycles, so searching a large one only costs time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def _as_session_errors(path: Path) -> Iterator[None]:
    try:
        with collector_paused():
            yield
    except Damaged as error:
        raise SessionError(f"{path} is damaged: {error}. {_RESTORE}") from None
    except FileNotFoundError:
        raise SessionError(
            f"{path} does not exist. Correct the path, or record a session there with --pmu-record."
        ) from None
    except OSError as error:
        raise SessionError(
            f"cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None


class _Parser:
    def __init__(self, file: SessionFile) -> None:
        self._file = file
        self._line_number = 0
        self._conditions: dict[str, object] = {}
        with self._with_line_number():
            record = self._header_record()
            self.header = records.header_from_json(record)
        self.is_journal = record.get("journal") is True
        if self.is_journal:
            self.header = replace(self.header, passed=False, partial=True)

    def session(self) -> Session:
        self._file.check()
        found: dict[tuple[str, str, str], Measurement] = {}
        statuses = {}
        ended = False
        with self._with_line_number():
            for item in self._body():
                if ended:
                    raise SessionError(
                        f"{self._file.path} goes on after its end marker, at line {self._line_number}. "
                        "Join sessions with `pytest-pmu merge`, not by appending one to another."
                    )
                if not isinstance(item, Measurement):
                    ended = item["record"] == "end"
                    if item["record"] == "status" and (status := records.status_from_json(item)):
                        statuses[_id_of(item)] = status
                elif found.setdefault(item.key, item) is not item:
                    raise SessionError(
                        f"{self._file.path} has a second measurement of {item.test!r} at line "
                        f"{self._line_number}, as after a merge that kept both sides. Delete one of the two."
                    )
        if not ended:
            raise Damaged(f"it is truncated (it stops after line {self._line_number}, with no end marker)")
        return replace(self.header, measurements=_sorted(found), statuses=statuses)

    def journal(self) -> Recovered:
        with suppress(Damaged):  # raised again below, after the tests that precede the damage
            self._file.check()
        finished: dict[str, list[Measurement]] = {}
        pending: list[Measurement] = []
        damage = ""
        try:
            with self._with_line_number():
                for item in self._body():
                    if isinstance(item, Measurement):
                        pending.append(item)
                    elif item["record"] == "finished":
                        finished[_id_of(item)], pending = pending, []
        except Damaged as error:
            damage = str(error)
        found = {measurement.key: measurement for entry in finished.values() for measurement in entry}
        return Recovered(replace(self.header, measurements=_sorted(found)), True, damage)

    @contextmanager
    def _with_line_number(self) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            raise Damaged(f"at line {self._line_number}, {error}") from None

    def _lines(self) -> Iterator[bytes]:
        for self._line_number, line in enumerate(self._file.lines(), 1):  # noqa: B020
            if self._line_number == 1:
                line = line.removeprefix(codecs.BOM_UTF8)
            elif self._line_number > limits.MAX_LINES:
                self._file.check()
            if line.startswith(_CONFLICT_MARKERS):
                raise SessionError(
                    f"{self._file.path} has an unresolved merge conflict at line {self._line_number}. "
                    "Keep one line for each measurement and delete the markers, or take either side "
                    "and run `pytest-pmu accept` again."
                )
            if line and not line.isspace():
                yield line

    def _header_record(self) -> Json:
        path = self._file.path
        line = next(self._lines(), None)
        if line is None:
            raise SessionError(f"{path} is empty. {_RESTORE}")
        if line.strip() == b"{":
            raise SessionError(
                f"{path} is indented JSON, such as a report or a reformatted session. A session has one "
                "object a line: name a file from --pmu-record, or undo the formatting with `jq -c .`."
            )
        try:
            record = records.from_line(line)
        except Malformed:
            if records.FORMAT.encode() in line[:40]:
                raise
            record = {}
        if record.get("format") != records.FORMAT:
            raise SessionError(
                f"{path} is not a pytest-pmu session: it does not start with a session's header. "
                "Name a file that --pmu-record wrote."
            )
        version = record.get("version")
        if type(version) is not int or version < 1:
            raise Malformed('"version" must be a whole number from 1')
        if version > records.VERSION:
            raise SessionError(
                f"{path} is in session format {version}, from a later pytest-pmu; this one reads format "
                f"{records.VERSION}. Upgrade pytest-pmu, or record the session again with this version."
            )
        return record

    def _body(self) -> Iterator[Measurement | Json]:
        """The measurements and other records after the header."""
        lines = self._lines()
        next(lines, None)
        for line in lines:
            if not line.rstrip().endswith(b"}"):
                raise Malformed("it is truncated, or is not a JSON object")
            if self._file.compressed and (measurement := self._deferring_profiles(line)):
                yield measurement
                continue
            record = records.from_line(line)
            if "record" in record:
                if record["record"] == "conditions":
                    self._conditions[_id_of(record)] = record.get("conditions")
                yield record
            elif "format" in record and "test" not in record:
                raise Malformed("a second session begins (only `pytest-pmu merge` can join two)")
            else:
                yield self._measurement(record)

    def _deferring_profiles(self, line: bytes) -> Measurement | None:
        """Parse a line but leave its profiles until they are used. Only for lines that a checksum covers."""
        head, found, _ = line.partition(b',"profiles":[{')
        if not found or not line.endswith(b"}]}") or not head.startswith(b'{"test":'):
            return None
        try:
            profiles = DeferredProfiles(partial(_profiles_in, line, self._file.path, self._line_number))
            return self._measurement(records.from_line(head + b"}"), profiles)
        except Malformed:
            return None  # its keys are in another order

    def _measurement(self, record: Json, profiles: Sequence[Profile] = ()) -> Measurement:
        shared = record.get("conditions")
        if type(shared) is str:
            if shared not in self._conditions:
                raise Malformed(f"the conditions {shared[:40]!r} are not defined on an earlier line")
            record["conditions"] = self._conditions[shared]
        measurement = measurement_from_json(record, self._payload_loader, profiles)
        return measurement if self._file.holds_captures else without_capture(measurement)

    def _payload_loader(self, capture: Json) -> Callable[[], bytes]:
        file = self._file
        if not file.holds_captures:
            return bytes
        if not all(is_integer(capture.get(key)) for key in ("frame", "size", "crc32")):
            raise Malformed('a capture must have a "frame", a "size" and a "crc32"')
        offset, size, checksum = file.capture_offset(capture["frame"]), capture["size"], capture["crc32"]
        if offset is None:
            raise Malformed("the frame of its capture is missing")
        if size > limits.MAX_CAPTURE:
            raise Malformed(f"its capture is over the limit of {limits.MAX_CAPTURE // limits.MIB:,} MiB")

        def load() -> bytes:
            with _as_session_errors(file.path):
                try:
                    payload = file.capture_at(offset, size)
                    if crc32(payload) != checksum:
                        raise Damaged("it is not the one that was recorded")
                except Damaged as error:
                    raise Damaged(f"a capture cannot be read, as {error}") from None
            return payload

        return load


def _sorted(by_key: dict[tuple[str, str, str], Measurement]) -> tuple[Measurement, ...]:
    return tuple(by_key[key] for key in sorted(by_key))


def _profiles_in(line: bytes, path: Path, line_number: int) -> Sequence[Profile]:
    try:
        return redacted_value(profiles_from_json(records.from_line(line)))
    except Malformed as error:
        raise SessionError(f"{path} is damaged: at line {line_number}, {error}. {_RESTORE}") from None


def _id_of(record: Json) -> str:
    name = record.get("id")
    if type(name) is not str:
        raise Malformed('"id" must be text')
    return name
