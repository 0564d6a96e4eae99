"""Consecutive samples, found and taken apart without running Python for each."""

import re
import struct
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER, HEADER_SIZE
from pytest_pmu.perfdata.damage import Damage

NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"
LONGEST_HEAD = 80
"""The header and all the fields that can have a fixed place."""
# One match takes this many samples, each of this size at most. With more, compiling costs what it saves.
_MATCHED_AT_ONCE = 16
_LARGEST_MATCHED = 248
# Bulk methods are only worth trying after this many samples in a row.
_SHORT_RUN = 16


class RawRecord(NamedTuple):
    kind: int
    data: bytes
    """With its header, and any payload that follows it."""
    offset: int
    """In the file; for a compressed record, of the record that holds it."""


class SampleRun:
    """`heads` holds the first `stride` bytes of each sample, which makes a table of them."""

    __slots__ = ("data", "heads", "offset", "order", "packed", "stride")
    kind = kinds.SAMPLE

    def __init__(self, data: bytes, heads: bytes, stride: int, order: str, offset: int) -> None:
        self.data = data
        self.heads = heads
        self.stride = stride
        self.order = order
        self.offset = offset
        self.packed = False

    def __len__(self) -> int:
        return len(self.heads) // self.stride

    def records(self) -> Iterator[RawRecord]:
        start = 0
        for (size,) in struct.iter_unpack(f"{self.order}6xH{self.stride - HEADER_SIZE}x", self.heads):
            yield RawRecord(
                self.kind, self.data[start : start + size], self.offset + start * (not self.packed)
            )
            start += size

    def modes(self) -> Sequence[int]:
        """The low byte of each sample's `misc`, which says whether the kernel was running."""
        return self.heads[4 if self.order == "<" else 5 :: self.stride]

    def column(self, place: int) -> Sequence[int]:
        """The word at this many bytes into each sample."""
        if place >= self.stride:
            return [self._word(record, place) for record in self.records()]
        if self.order == NATIVE_ORDER:
            return memoryview(self.heads).cast("Q")[place >> 3 :: self.stride >> 3]
        layout = f"{self.order}{place}xQ{self.stride - place - 8}x"
        return [word for (word,) in struct.iter_unpack(layout, self.heads)]

    def _word(self, record: RawRecord, place: int) -> int:
        if len(record.data) < place + 8:
            raise Damage(record.offset, f"a sample of {len(record.data)} bytes is too short for its fields")
        return int(struct.unpack_from(self.order + "Q", record.data, place)[0])


class RunFinder:
    def __init__(self, order: str) -> None:
        self._order = order
        self._header = struct.Struct(order + HEADER).unpack_from
        self._smallest, self._largest = 0xFFFF, 0

    def run_at(self, data: bytes, start: int, offset: int, head_size: int) -> SampleRun:
        """There is a whole sample at `start`. The run may stop short of the last one."""
        size = self._header(data, start)[2]
        self._smallest, self._largest = min(self._smallest, size), max(self._largest, size)
        if self._smallest == self._largest and size % 8 == 0 and self._has_twin(data, start, size):
            run = data[start : start + size * self._count_alike(data, start, size)]
            return SampleRun(run, run, size, self._order, offset)
        stride = min(self._smallest & ~7, head_size)
        heads, end = self._walk(data, start, stride)
        return SampleRun(data[start:end], b"".join(heads), stride, self._order, offset)

    def _has_twin(self, data: bytes, start: int, size: int) -> bool:
        """Whether a like sample lies well ahead, so that the run may repay a look at all the data."""
        later = start + _SHORT_RUN * size
        return data[start : start + HEADER_SIZE] == data[later : later + HEADER_SIZE]

    def _walk(self, data: bytes, position: int, stride: int) -> tuple[list[bytes], int]:
        """The heads of samples, up to the first record that is no sample or is too short; and its place."""
        heads: list[bytes] = []
        header, end = self._header, len(data)
        while True:
            for _ in range(_SHORT_RUN):
                kind, _, size = header(data, position) if position + stride <= end else (0, 0, 0)
                if kind != kinds.SAMPLE or not stride <= size <= end - position:
                    return heads, position
                heads.append(data[position : position + stride])
                position += size
            match = _samples_pattern(self._order, stride).match
            while found := match(data, position):
                heads += found.groups()
                position = found.end()

    def _count_alike(self, data: bytes, start: int, size: int) -> int:
        """How many records from here on have the first one's kind and size."""
        count = (len(data) - start) // size
        for place in (start, start + 6, start + 7, start + 1, start + 2, start + 3):
            column = data[place : start + count * size : size]
            if column != column[:1] * count:
                count -= len(column.lstrip(column[:1]))
        return count


@lru_cache(maxsize=32)
def _samples_pattern(order: str, stride: int) -> re.Pattern[bytes]:
    """Matches several small samples in a row, with a group for the head of each."""
    kind = re.escape(struct.pack(order + "I", kinds.SAMPLE))
    bodies = b"|".join(
        b"%b.{%d}+" % (re.escape(struct.pack(order + "H", size)), size - HEADER_SIZE)
        for size in range(stride, _LARGEST_MATCHED + 1, 8)
    )
    return re.compile(b"(?=(.{%d}+))%b..(?:%b)" % (stride, kind, bodies) * _MATCHED_AT_ONCE, re.DOTALL)
