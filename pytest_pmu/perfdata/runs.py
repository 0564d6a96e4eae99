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
# The header and all the fields that have a fixed place.
_LONGEST_HEAD = 80
# A run is only worth a search in bulk if it goes on beyond this many samples.
_SHORT_RUN = 16
# Larger samples are few for their bytes, and would make the pattern slow.
_LARGEST_MATCHED = 2048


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

    def run_at(self, data: bytes, start: int, offset: int) -> SampleRun:
        """There is a whole sample at `start`. The run may stop short of the last one."""
        spans = self._walk(data, start)
        sizes = [end - begin for begin, end in spans]
        self._smallest, self._largest = min(self._smallest, *sizes), max(self._largest, *sizes)
        stride = min(self._smallest & ~7, _LONGEST_HEAD)
        if len(spans) < _SHORT_RUN or any(size % 8 or size > _LARGEST_MATCHED for size in sizes):
            heads = b"".join([data[begin : begin + stride] for begin, _ in spans])
            return SampleRun(data[start : spans[-1][1]], heads, stride, self._order, offset)
        if self._smallest == self._largest:
            run = data[start : start + sizes[0] * self._count_alike(data, start, sizes[0])]
            return SampleRun(run, run, sizes[0], self._order, offset)
        largest = min(1 << self._largest.bit_length(), _LARGEST_MATCHED)
        heads = b"".join(_head_pattern(self._order, stride, largest).findall(data, start))
        low, high = (6, 7) if self._order == "<" else (7, 6)
        length = sum(heads[low::stride]) + 256 * sum(heads[high::stride].replace(b"\0", b""))
        return SampleRun(data[start : start + length], heads, stride, self._order, offset)

    def _walk(self, data: bytes, position: int) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        while len(spans) < _SHORT_RUN and position + HEADER_SIZE <= len(data):
            kind, _, size = self._header(data, position)
            if kind != kinds.SAMPLE or not HEADER_SIZE <= size <= len(data) - position:
                break
            spans.append((position, position + size))
            position += size
        return spans

    def _count_alike(self, data: bytes, start: int, size: int) -> int:
        """How many records from here on have the first one's kind and size."""
        count = (len(data) - start) // size
        for place in (start, start + 6, start + 7, start + 1, start + 2, start + 3):
            column = data[place : start + count * size : size]
            if column != column[:1] * count:
                count -= len(column.lstrip(column[:1]))
        return count


@lru_cache(maxsize=64)
def _head_pattern(order: str, stride: int, largest: int) -> re.Pattern[bytes]:
    """Each match is a sample, and gives its head. Anything else is one last match, which gives nothing."""
    kind = re.escape(struct.pack(order + "I", kinds.SAMPLE))
    bodies = b"|".join(
        b"%b.{%d}" % (re.escape(struct.pack(order + "H", size)), size - HEADER_SIZE)
        for size in range(stride, largest + 1, 8)
    )
    return re.compile(b"(?=(.{%d}))%b..(?:%b)|.+" % (stride, kind, bodies), re.DOTALL)
