"""Decompression in bounded steps, so that a small file cannot take all the memory."""

import zlib
from collections.abc import Iterator

from pytest_pmu.perfdata.damage import Damage, check_expansion

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# zstd has no cap on a call's output, but expands at most 32,768 times; deflate at most 1,032 times.
_ZSTD_STEP = 512
_GZIP_STEP = 8192
_PIECE_SIZE = 1 << 18


class Expander:
    """One compressed stream of any number of frames, fed as it arrives."""

    def __init__(self, *, gzip: bool = False) -> None:
        self._gzip = gzip
        self._step = _GZIP_STEP if gzip else _ZSTD_STEP
        self._failure: type[Exception] = zlib.error
        if not gzip:
            import zstandard

            self._zstd = zstandard.ZstdDecompressor()
            self._failure = zstandard.ZstdError
        self._begin_frame()
        self.compressed = self.expanded = 0
        self.within_frame = False

    @property
    def ratio(self) -> float:
        return round(self.expanded / (self.compressed or 1), 1)

    def _begin_frame(self) -> None:
        self._frame = zlib.decompressobj(16 + zlib.MAX_WBITS) if self._gzip else self._zstd.decompressobj()

    def feed(self, data: bytes, offset: int) -> Iterator[bytes]:
        """`offset` is the data's place in its file."""
        pieces: list[bytes] = []
        position, handed_over = 0, self.expanded
        while position < len(data):
            step = data[position : position + self._step]
            try:
                pieces.append(self._frame.decompress(step))
            except self._failure as error:
                raise Damage(offset + position, f"compressed data does not decode ({error})") from None
            used = len(step)
            self.within_frame = not self._frame.eof
            if self._frame.eof:
                used -= len(self._frame.unused_data)
                self._begin_frame()
            self.compressed += used
            self.expanded += len(pieces[-1])
            check_expansion(
                offset + position, "gzip" if self._gzip else "zstd", self.compressed, self.expanded
            )
            position += used
            if self.expanded - handed_over >= _PIECE_SIZE or position == len(data):
                yield b"".join(pieces)
                pieces, handed_over = [], self.expanded
