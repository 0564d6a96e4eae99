"""Undecoded records. Consecutive samples are one table, whose columns are read without a loop in Python."""

import struct
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER_SIZE
from pytest_pmu.perfdata.damage import Damage

NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


class RawRecord(NamedTuple):
    kind: int
    data: bytes
    """With its header, and any payload that follows it."""
    offset: int
    """In the file; for a compressed record, of the record that holds it."""


class SampleRun:
    """Consecutive samples. `heads` has the first `stride` bytes of each, as the rows of a table."""

    __slots__ = ("data", "heads", "offset", "order", "packed", "stride")
    kind = kinds.SAMPLE

    def __init__(self, data: bytes, heads: bytes, stride: int, order: str, offset: int) -> None:
        self.data = data
        self.heads = heads
        self.stride = stride
        self.order = order
        self.offset = offset
        self.packed = False
        """It came out of a compressed record, whose offset all its samples share."""

    def __len__(self) -> int:
        return len(self.heads) // self.stride

    def records(self) -> Iterator[RawRecord]:
        start = 0
        for (size,) in struct.iter_unpack(f"{self.order}6xH{self.stride - HEADER_SIZE}x", self.heads):
            offset = self.offset if self.packed else self.offset + start
            yield RawRecord(self.kind, self.data[start : start + size], offset)
            start += size

    def modes(self) -> Sequence[int]:
        """The low byte of each sample's `misc`, which says whether the kernel was running."""
        return self.heads[4 if self.order == "<" else 5 :: self.stride]

    def column(self, place: int) -> Sequence[int]:
        """Each sample's 64-bit word at the byte offset `place`."""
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
