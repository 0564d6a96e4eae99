"""Cutting a stream of bytes into records. Consecutive samples stay together, to be decoded in bulk."""

import re
import struct
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple, cast

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER, HEADER_SIZE
from pytest_pmu.perfdata.damage import Damage, check_section

NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"
_MAX_KIND = 0xFFFF
# A run of one size is worth a pattern of its own from this many samples.
_UNIFORM_FROM = 64


class RawRecord(NamedTuple):
    kind: int
    data: bytes
    """With its header, and any payload that follows it."""
    offset: int
    """In the file; for a compressed record, of the record that holds it."""


class SampleRun:
    """Samples that lie one after another."""

    __slots__ = ("_pick", "data", "offset", "order", "packed", "smallest", "starts")
    kind = kinds.SAMPLE

    def __init__(self, data: bytes, starts: Sequence[int], smallest: int, order: str, offset: int) -> None:
        self.data = data
        self.starts = starts
        self.smallest = smallest
        self.order = order
        self.offset = offset
        self.packed = False
        self._pick: itemgetter[tuple[int, ...]] | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def records(self) -> Iterator[RawRecord]:
        ends = [*self.starts[1:], len(self.data)]
        for start, end in zip(self.starts, ends, strict=True):
            yield RawRecord(self.kind, self.data[start:end], self.offset + (0 if self.packed else start))

    def modes(self) -> Sequence[int]:
        """The low byte of each sample's `misc`, which says whether the kernel was running."""
        place = 4 if self.order == "<" else 5
        if isinstance(self.starts, range):
            return self.data[place :: self.starts.step]
        return bytes(map(self.data[place:].__getitem__, self.starts))

    def column(self, place: int) -> Sequence[int]:
        """The word at this many bytes into each sample."""
        if place + 8 > self.smallest:
            short = next(record for record in self.records() if len(record.data) < place + 8)
            raise Damage(short.offset, f"a sample of {len(short.data)} bytes is too short for its fields")
        if self.order == NATIVE_ORDER and len(self) > 1 and not len(self.data) % 8:
            words = memoryview(self.data).cast("Q")[place >> 3 :]
            if isinstance(self.starts, range):
                if not self.starts.step % 8:
                    return words[:: self.starts.step >> 3]
            elif self._pick or not any(start & 7 for start in self.starts):
                self._pick = self._pick or itemgetter(*[start >> 3 for start in self.starts])
                return cast(Sequence[int], self._pick(words))
        unpack = struct.Struct(f"{self.order}{place}xQ").unpack_from
        return [word for (word,) in map(unpack, repeat(self.data), self.starts)]


@lru_cache(maxsize=256)
def _uniform_run(order: str, size: int) -> re.Pattern[bytes]:
    kind, length = (re.escape(struct.pack(order + code, n)) for code, n in (("I", kinds.SAMPLE), ("H", size)))
    return re.compile(b"(?:%b..%b.{%d})*+" % (kind, length, size - HEADER_SIZE), re.DOTALL)


class Framer:
    """Fed the bytes in pieces of any size."""

    def __init__(self, order: str, offset: int) -> None:
        self._order = order
        self._header = struct.Struct(order + HEADER).unpack_from
        self._pieces: list[bytes] = []
        self._wanted = HEADER_SIZE
        self.offset = offset
        """Of the first byte that is not yet part of a whole record."""
        self.held = 0

    @property
    def rest(self) -> bytes:
        return b"".join(self._pieces)

    def feed(self, piece: bytes) -> Iterator[RawRecord | SampleRun]:
        self._pieces.append(piece)
        self.held += len(piece)
        if self.held < self._wanted:
            return
        data, position = self.rest, 0
        try:
            while (size := self._next_size(data, position)) <= len(data) - position:
                kind = self._header(data, position)[0]
                item: RawRecord | SampleRun
                if kind == kinds.SAMPLE:
                    item = self._run(data, position, size)
                else:
                    item = RawRecord(kind, data[position : position + size], self.offset)
                position += len(item.data)
                self.offset += len(item.data)
                yield item
            self._wanted = size
        finally:
            self._pieces, self.held = [data[position:]], len(data) - position

    def _next_size(self, data: bytes, position: int) -> int:
        """How many bytes the next record takes, as far as can be told from those at hand."""
        if len(data) - position < HEADER_SIZE:
            return HEADER_SIZE
        kind, _, size = self._header(data, position)
        if not 0 < kind <= _MAX_KIND:
            raise Damage(self.offset, f"no record has the type {kind:#x}")
        if size < HEADER_SIZE:
            raise Damage(self.offset, f"a record's size is {size}, less than its own header")
        payload = 0
        if position + size <= len(data):
            if kind == kinds.AUXTRACE and size >= 16:
                (payload,) = struct.unpack_from(self._order + "Q", data, position + HEADER_SIZE)
            elif kind == kinds.TRACING_DATA and size in (12, 16):  # simpleperf's is longer, and holds it all
                (payload,) = struct.unpack_from(self._order + "I", data, position + HEADER_SIZE)
            check_section(self.offset, payload, "a record")
        return int(size + payload)

    def _run(self, data: bytes, start: int, size: int) -> SampleRun:
        header, end, sample = self._header, len(data), kinds.SAMPLE
        starts: list[int] = []
        position, smallest, last_header = start, size, end - HEADER_SIZE
        for stop in (min(start + _UNIFORM_FROM * size - 1, last_header), last_header):
            while position <= stop:
                kind, _, length = header(data, position)
                if kind != sample or length < HEADER_SIZE or position + length > end:
                    break
                if length < smallest:
                    smallest = length
                starts.append(position - start)
                position += length
            if len(starts) == _UNIFORM_FROM and position - start == _UNIFORM_FROM * smallest:
                match = _uniform_run(self._order, size).match(data, position)
                assert match is not None
                run = data[start : match.end()]
                return SampleRun(run, range(0, len(run), size), size, self._order, self.offset)
        return SampleRun(data[start:position], starts, smallest, self._order, self.offset)
