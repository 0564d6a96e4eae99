"""A capture's bytes, from a file or a pipe, with any gzip or zstd wrapping taken off."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from pytest_pmu.perfdata.expansion import GZIP_MAGIC, ZSTD_MAGIC, Expander

_CHUNK_SIZE = 1 << 18
_HEAD_SIZE = 16

MAGICS = (b"PERFILE2", b"2ELIFREP", b"PERFFILE", b"ELIFFREP")


class Source:
    """Reads at any offset. A stream that cannot seek is kept in a temporary file if, and only if, it is
    asked for anything but its next bytes."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self.wrapping: str | None = None
        self.expander: Expander | None = None
        self.wrapping_cut_short = False
        self._spool: BinaryIO | None = None
        self._file = stream if stream.seekable() and stream.tell() == 0 else None
        self.head = stream.read(_HEAD_SIZE)
        self._chunks: Iterator[bytes] = chain([self.head], iter(lambda: stream.read(_CHUNK_SIZE >> 2), b""))
        if self.head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
            self.wrapping = "gzip" if self.head.startswith(GZIP_MAGIC) else "zstd"
            self._file = None
            unwrapped, start = self._unwrap(self._chunks), b""
            while len(start) < _HEAD_SIZE and (chunk := next(unwrapped, None)) is not None:
                start += chunk
            self.head, self._chunks = start[:_HEAD_SIZE], chain([start], unwrapped)

    def _unwrap(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        expander = self.expander = Expander(gzip=self.wrapping == "gzip")
        for chunk in chunks:
            yield from expander.feed(chunk, expander.compressed)
        self.wrapping_cut_short = expander.within_frame

    def rewindable(self) -> BinaryIO:
        """The whole content as a file. Not to be asked for once `chunks` has been read from."""
        if self._file is None:
            import tempfile

            self._file = self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (see close)
            self._file.writelines(self._chunks)
        return self._file

    def size(self) -> int:
        return self.rewindable().seek(0, 2)

    def read(self, offset: int, size: int) -> bytes:
        """Shorter than asked for where the file ends."""
        left = self.size() - offset
        if left <= 0:
            return b""
        self.rewindable().seek(offset)
        return self.rewindable().read(min(size, left))

    def chunks(self, start: int, end: int | None = None) -> Iterator[bytes]:
        if self._file is None and end is None:
            yield next(self._chunks)[start:]
            yield from self._chunks
            return
        end = self.size() if end is None else min(end, self.size())
        for offset in range(start, end, _CHUNK_SIZE):
            yield self.read(offset, min(_CHUNK_SIZE, end - offset))

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()
