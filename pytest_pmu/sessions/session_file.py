"""Reading the lines of a session that is plain, compressed, zipped, in UTF-16 or in a pipe."""

import codecs
import io
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, BinaryIO

from pytest_pmu.errors import SessionError
from pytest_pmu.sessions import limits
from pytest_pmu.sessions.frames import Damaged, FrameReader, is_zstd

_CHUNK = 1 << 17
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_SUFFIXES = (".pmu", ".jsonl", ".journal")
_OTHER_FILES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the session itself. "
    "Run `git lfs pull`, or set `lfs: true` on the checkout step.",
    b"PERFILE2": "is a perf.data file, not a session. Read it with `pytest-pmu capture`.",
    b"\x1f\x8b": "is compressed with gzip. Unpack it, and name the session inside.",
}


class SessionFile:
    """A session's bytes, which can be read more than once. Its methods may raise OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._location = path.absolute()  # captures are loaded later, perhaps from another directory
        self._content: bytes | None = None
        self._frames: FrameReader | None = None
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise SessionError(f"{path} is a folder. Name one session file in it.")
        if not stat.S_ISREG(mode):
            with path.open("rb") as stream:
                self._content = self._read_all(stream)
        self.zipped = self._start().startswith(_ZIP_STARTS)
        if self.zipped:
            self._unzip()
        if self._start().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._transcode()
        start = self._start()
        for prefix, complaint in _OTHER_FILES.items():
            if start.removeprefix(codecs.BOM_UTF8).startswith(prefix):
                raise SessionError(f"{self.path} {complaint}")
        self.compressed = is_zstd(start)

    @property
    def holds_captures(self) -> bool:
        """Whether the part read so far had a capture. A copy made with `zstd -dc` has none."""
        return self._frames is not None and self._frames.has_skippable

    def capture_offset(self, number: int) -> int | None:
        offsets = self._frames.capture_offsets if self._frames else []
        return offsets[number] if 0 <= number < len(offsets) else None

    def capture_at(self, offset: int, size: int) -> bytes:
        payload = io.BytesIO()
        with self._open() as file:
            for chunk in FrameReader(file).frame_at(offset):
                payload.write(chunk)
                if payload.tell() > size:
                    raise Damaged("it is longer than its measurement says")
        return payload.getvalue()

    def check(self) -> None:
        """Verify checksums and sizes before anything is parsed, which is far slower and takes memory."""
        size = lines = 0
        for chunk in self._chunks():
            size += len(chunk)
            lines += chunk.count(b"\n")
            if size > limits.MAX_TEXT:
                raise self._too_large(f"holds more than {limits.MAX_TEXT // limits.MIB:,} MiB of text")
            if lines > limits.MAX_LINES:
                raise self._too_large(f"has more than {limits.MAX_LINES:,} lines")

    def lines(self) -> Iterator[bytes]:
        """Each line, without its line feed."""
        pieces: list[bytes] = []
        length = 0
        for chunk in self._chunks():
            first, *others = chunk.split(b"\n")
            pieces.append(first)
            length += len(first)
            if length > limits.MAX_LINE:
                raise self._too_large(f"has a line of more than {limits.MAX_LINE // limits.MIB} MiB")
            if others:
                yield b"".join(pieces)
                pieces = [others.pop()]
                length = len(pieces[0])
                yield from others
        if length:
            yield b"".join(pieces)

    def _chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            if self.compressed:
                self._frames = FrameReader(file)
                yield from self._frames.text()
            else:
                yield from iter(lambda: file.read(_CHUNK), b"")

    def _open(self) -> BinaryIO:
        # Unbuffered, so that stepping over a capture reads none of it.
        return self._location.open("rb", buffering=0) if self._content is None else io.BytesIO(self._content)

    def _start(self) -> bytes:
        with self._open() as file:
            return file.read(32)

    def _read_all(self, stream: IO[bytes]) -> bytes:
        content = io.BytesIO()
        while chunk := stream.read(_CHUNK):
            content.write(chunk)
            if content.tell() > limits.MAX_IN_MEMORY:
                raise SessionError(
                    f"{self.path} is over {limits.MAX_IN_MEMORY // limits.MIB} MiB, the limit for a pipe, "
                    "a zip archive or UTF-16. Save the session as an ordinary file, and name that."
                )
        return content.getvalue()

    def _unzip(self) -> None:
        import zipfile
        import zlib

        try:
            with self._open() as file, zipfile.ZipFile(file) as archive:
                member = archive.getinfo(self._only_session(archive.namelist()))
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError("its compression method is not deflate")
                with archive.open(member) as stream:
                    self._content = self._read_all(stream)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError) as error:
            raise SessionError(
                f"{self.path} is a zip archive that cannot be read: {error}. Download it again, or unzip it."
            ) from None

    def _only_session(self, members: Iterable[str]) -> str:
        found = [name for name in members if name.endswith(_SUFFIXES) and not name.startswith("__MACOSX/")]
        if len(found) != 1:
            listed = f" ({', '.join(map(ascii, found[:5]))})" if found else ""
            raise SessionError(
                f"{self.path} is a zip archive with {len(found)} session files{listed}. "
                "Unzip it, and name the session that you mean."
            )
        return found[0]

    def _transcode(self) -> None:
        """Windows PowerShell's `>` writes UTF-16."""
        with self._open() as file:
            try:
                self._content = self._read_all(file).decode("utf-16").encode()
            except UnicodeError:
                raise Damaged("it starts as UTF-16 but is not valid UTF-16 throughout") from None

    def _too_large(self, problem: str) -> SessionError:
        return SessionError(
            f"{self.path} {problem}, which is over the limit for a session. "
            "Check that it is the right file, or record the suite in shards."
        )
