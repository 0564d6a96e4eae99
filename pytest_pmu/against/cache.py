"""A revision's results, kept for later runs. Each entry is one gzip file, whose checksum shows any damage."""

import gzip
import json
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.cache_key import Key
from pytest_pmu.against.digests import code_digest, digest_of, file_digest
from pytest_pmu.against.recording import Recording
from pytest_pmu.errors import PmuError
from pytest_pmu.files import replacing
from pytest_pmu.gate.tolerance import tolerance_for
from pytest_pmu.model import Session, Status
from pytest_pmu.native.build import cache_folder
from pytest_pmu.sessions.codec import measurement_from_json, measurement_to_json
from pytest_pmu.sessions.records import header_from_json, header_line
from pytest_pmu.sessions.storage import make_folder

FOLDER = "cache"
MOST_ENTRIES, MOST_BYTES = 20, 50 * 1024 * 1024
LONGEST_USE = 7 * 24 * 3600  # seconds
# Enough of a checksum to tell which part has changed, and too little to reveal a secret in a variable.
_HINT_DIGITS = 2


@dataclass(frozen=True, slots=True)
class Entry:
    recordings: Sequence[Recording]
    """One for each run of pytest that measuring the revision took."""
    used: Collection[Path]
    """The revision's files that the tests read."""


class Miss(Exception):
    """No entry can be used. The text, if there is one, says why an earlier one no longer holds."""


class Cache:
    """The place of one key's entry."""

    def __init__(self, storage: Path, commit: str, key: Key, scratch: Path) -> None:
        self._folder, self._scratch = storage / FOLDER, scratch
        self._commit = commit[:12]
        self._hints = {name: digest[:_HINT_DIGITS] for name, digest in key.items()}
        self._key = digest_of(sorted(key.items()))
        self._path = self._folder / f"{self._commit}-{self._key[:24]}.json.gz"

    def load(self) -> Entry:
        """Raises `Miss`."""
        if not os.path.isfile(self._path):
            raise Miss(self._difference())
        try:
            entry = self._read()
        except Miss:
            raise
        except Exception:  # gzip, zlib and json each have errors of their own
            raise Miss("its cached results are damaged") from None
        with suppress(OSError):
            os.utime(self._path)  # the entry that was used longest ago is the first to go
        return entry

    def store(self, entry: Entry) -> None:
        """Raises PmuError or OSError."""
        stored = {
            "key": self._key,
            "hints": self._hints,
            "time": time.time(),
            "used": sorted(map(os.fspath, entry.used)),
            "files": {os.fspath(file): self._digest(file) for file in self._read_files(entry)},
            "recordings": list(map(_to_json, entry.recordings)),
        }
        make_folder(self._folder.parent)
        make_folder(self._folder)
        with replacing(self._path) as file:
            file.write(gzip.compress(json.dumps(stored).encode(), compresslevel=3))
        self._trim()

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _read(self) -> Entry:
        stored = _parsed(self._path)
        if stored["key"] != self._key:
            raise ValueError("it is another key's entry")
        if not 0 <= time.time() - stored["time"] <= LONGEST_USE:
            raise Miss("its cached results have expired")
        files = stored["files"].items()
        if changed := [Path(file).name for file, digest in files if self._digest(Path(file)) != digest]:
            raise Miss(_changed(changed))
        return Entry(list(map(_from_json, stored["recordings"])), set(map(Path, stored["used"])))

    def _read_files(self, entry: Entry) -> set[Path]:
        """What only measuring can tell: the built files, modules and shared libraries that the tests used."""
        covered = [self._scratch]
        with suppress(PmuError):
            covered.append(cache_folder().resolve())  # a fresh machine builds these again, from the same key
        imported = {file for recording in entry.recordings for _, file in recording.imports}
        return {*entry.used, *(file for file in imported if not any(map(file.is_relative_to, covered)))}

    def _digest(self, file: Path) -> str:
        return code_digest(file) if file.is_relative_to(self._scratch) else file_digest(file)

    def _difference(self) -> str:
        """From the commit's latest entry, if it has one."""
        with suppress(Exception):
            latest = max(self._folder.glob(f"{self._commit}-*.json.gz"), key=os.path.getmtime)
            hints = _parsed(latest)["hints"]
            return _changed({name for name, _ in hints.items() ^ self._hints.items()} or ["an input"])
        return ""

    def _trim(self) -> None:
        total = 0
        for number, (_, size, file) in enumerate(sorted(self._entries(), reverse=True)):
            total += size
            if number >= MOST_ENTRIES or total > MOST_BYTES:
                file.unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[int, int, Path]]:
        """With the drafts that killed runs have left."""
        for file in (*self._folder.glob("*-*.json.gz"), *self._folder.glob(".*.json.gz.*.tmp")):
            with suppress(FileNotFoundError):  # another run is trimming too
                status = file.stat()
                yield status.st_mtime_ns, status.st_size, file


def why_not_kept(session: Session) -> str | None:
    """A figure such as a time depends on the moment, so both sides must be measured together."""
    for measurement in session.measurements:
        for reading in measurement.readings:
            varies = reading.kind not in ("exact", "faults") and not reading.extra
            if varies and tolerance_for(reading, (measurement.tolerances, session.tolerances)):
                return f"{reading.name} is gated, and is no exact count"
    return None


def _changed(names: Collection[str]) -> str:
    return f"changed since it was cached: {listed(names)}"


def _parsed(file: Path) -> Any:
    return json.loads(gzip.decompress(file.read_bytes()))


def _to_json(recording: Recording) -> dict[str, Any]:
    return {
        "header": json.loads(header_line(recording.session)),
        "statuses": recording.session.statuses,
        "measurements": list(map(measurement_to_json, recording.session.measurements)),
        "imports": sorted((name, os.fspath(file)) for name, file in recording.imports),
        "collected": recording.collected,
        "errors": recording.errors,
        "breakdown": recording.breakdown,
        "raised": recording.raised,
    }


def _from_json(record: Mapping[str, Any]) -> Recording:
    session = replace(
        header_from_json(record["header"]),
        statuses={test: Status(*status) for test, status in record["statuses"].items()},
        measurements=tuple(map(measurement_from_json, record["measurements"])),
    )
    imports = {(name, Path(file)) for name, file in record["imports"]}
    return Recording(
        session, imports, record["collected"], record["errors"], record["breakdown"], record["raised"]
    )
