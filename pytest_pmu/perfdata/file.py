"""Reads a capture's bytes from a file or a pipe, and decompresses them if all of it is gzip or zstd."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from pytest_pmu.perfdata.expansion import Expander

_CHUNK_SIZE = 1 << 18
_HEAD_SIZE = 16
_WRAPPINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}

MAGICS = (b"PERFILE2", b"2ELIFREP", b"PERFFILE", b"ELIFFREP")


class CaptureFile:
    """Reads at any offset. A pipe is copied to a temporary file only if it is read out of order."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self.expander: Expander | None = None
        """What takes the wrapping off, if the whole file is compressed."""
        self._spool: BinaryIO | None = None
        self._file = stream if stream.seekable() and stream.tell() == 0 else None
        self.head = stream.read(_HEAD_SIZE)
        self._chunks: Iterator[bytes] = chain([self.head], iter(lambda: stream.read(_CHUNK_SIZE >> 2), b""))
        if method := _WRAPPINGS.get(self.head[:2]) or _WRAPPINGS.get(self.head[:4]):
            self._file = None
            self.expander = expander = Expander(method)
            unwrapped = chain.from_iterable(expander.feed(each, expander.compressed) for each in self._chunks)
            start = b""
            while len(start) < _HEAD_SIZE and (chunk := next(unwrapped, None)) is not None:
                start += chunk
            self.head, self._chunks = start[:_HEAD_SIZE], chain([start], unwrapped)

    def rewindable(self) -> BinaryIO:
        """The whole content as a seekable file. Call it before reading from `chunks`."""
        if self._file is None:
            import tempfile

            self._file = self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (see close)
            self._file.writelines(self._chunks)
        return self._file

    def size(self) -> int:
        return self.rewindable().seek(0, 2)

    def read(self, offset: int, size: int) -> bytes:
        """The bytes at an offset; fewer than `size` where the file ends."""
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
