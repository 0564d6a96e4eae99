"""Decompression in bounded steps, so that a small file cannot take all the memory."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pytest_pmu.perfdata.damage import Damage, check_expansion

# zstd has no cap on a call's output, but expands at most 32,768 times; deflate at most 1,032 times.
_STEPS = {"zstd": 512, "gzip": 8192}
_PIECE_SIZE = 1 << 18


class Expander:
    """Decompresses one zstd or gzip stream of any number of frames, piece by piece."""

    def __init__(self, method: str = "zstd") -> None:
        self.method = method
        self._new_frame: Callable[[], Any] = partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)
        self._failure: type[Exception] = zlib.error
        if method == "zstd":
            import zstandard

            self._new_frame, self._failure = zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
        self._frame = self._new_frame()
        self.compressed = self.expanded = 0
        self.within_frame = False

    @property
    def ratio(self) -> float:
        return round(self.expanded / (self.compressed or 1), 1)

    def feed(self, data: bytes, offset: int) -> Iterator[bytes]:
        """Decompress the next piece. `offset` is its place in the file, for error messages."""
        pieces: list[bytes] = []
        position, handed_over = 0, self.expanded
        while position < len(data):
            step = data[position : position + _STEPS[self.method]]
            try:
                pieces.append(self._frame.decompress(step))
            except self._failure as error:
                raise Damage(offset + position, f"compressed data does not decode ({error})") from None
            used = len(step)
            self.within_frame = not self._frame.eof
            if self._frame.eof:
                used -= len(self._frame.unused_data)
                self._frame = self._new_frame()
            self.compressed += used
            self.expanded += len(pieces[-1])
            check_expansion(offset + position, self.method, self.compressed, self.expanded)
            position += used
            if self.expanded - handed_over >= _PIECE_SIZE or position == len(data):
                yield b"".join(pieces)
                pieces, handed_over = [], self.expanded
