"""The zstd container: text in checksummed frames, captures in skippable ones (RFC 8878).

Frames are walked here, block by block. zstandard's stream reader takes a truncated file for a whole one,
and its one-shot calls put no bound on their output.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

from pytest_pmu.errors import SessionError

_MAGIC = 0xFD2FB528
_SKIPPABLE = range(0x184D2A50, 0x184D2A60)
_CAPTURE_MAGIC = 0x184D2A5C
_RUN_LENGTH_BLOCK = 1


class Damaged(SessionError):
    """Bytes that are not what was written. Whoever read them adds the file and the remedy."""


def is_zstd(start: bytes) -> bool:
    magic = int.from_bytes(start[:4], "little")
    return magic == _MAGIC or magic in _SKIPPABLE


def capture_frame(compressed: bytes) -> bytes:
    """`zstd -dc` passes over this. The content is a zstd frame of its own, with its own checksum."""
    return _CAPTURE_MAGIC.to_bytes(4, "little") + len(compressed).to_bytes(4, "little") + compressed


class FrameReader:
    def __init__(self, file: BinaryIO) -> None:
        import zstandard

        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        self._decompressor = zstandard.ZstdDecompressor()
        self.capture_offsets: list[int] = []
        """Of the captures passed so far. They are stepped over, not read."""
        self.has_skippable = False

    def text(self) -> Iterator[bytes]:
        """The decompressed text, at most 128 KiB at a time."""
        self._file.seek(0)
        while (offset := self._file.tell()) < self._size:
            magic = self._number(4)
            if magic in _SKIPPABLE:
                self.has_skippable = True
                if magic == _CAPTURE_MAGIC:
                    self.capture_offsets.append(offset + 8)
                if self._file.seek(self._number(4), os.SEEK_CUR) > self._size:
                    raise self._truncated()
            else:
                yield from self.frame_at(offset)

    def frame_at(self, offset: int) -> Iterator[bytes]:
        import zstandard

        self._file.seek(offset)
        start = self._read(5)
        if int.from_bytes(start[:4], "little") != _MAGIC:
            raise Damaged(f"there is no zstd frame at byte {offset:,}")
        checksum_size = 4 if start[4] & 0b100 else 0
        stream = self._decompressor.decompressobj()
        try:
            stream.decompress(start + self._read(zstandard.frame_header_size(start) - len(start)))
            last = False
            while not last:
                header = self._read(3)
                bits = int.from_bytes(header, "little")
                last = bool(bits & 1)
                size = 1 if bits >> 1 & 0b11 == _RUN_LENGTH_BLOCK else bits >> 3
                yield stream.decompress(header + self._read(size + (checksum_size if last else 0)))
        except zstandard.ZstdError as error:
            cause = str(error).rpartition(": ")[2].lower()
            raise Damaged(f"the zstd frame at byte {offset:,} is corrupt ({cause})") from None
        if not stream.eof:
            raise Damaged(f"the zstd frame at byte {offset:,} is corrupt (it does not end)")

    def _number(self, size: int) -> int:
        return int.from_bytes(self._read(size), "little")

    def _read(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise self._truncated()
        return data

    def _truncated(self) -> Damaged:
        return Damaged(f"it is truncated (it ends at byte {self._size:,}, inside a zstd frame)")
