"""Cutting a stream of bytes into records. Consecutive samples stay together, to be decoded in bulk."""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER, HEADER_SIZE
from pytest_pmu.perfdata.damage import Damage, check_section
from pytest_pmu.perfdata.header import Header
from pytest_pmu.perfdata.runs import RawRecord, SampleRun

_MAX_KIND = 0xFFFF
_LONGEST_HEAD = 80
"""The header and all the fields that can have a fixed place."""
# One match takes this many samples, each of this size at most. With more, compiling costs what it saves.
_MATCHED_AT_ONCE = 16
_LARGEST_MATCHED = 248
# Bulk methods are only worth trying after this many samples in a row.
_SHORT_RUN = 16


class Framer:
    """Takes bytes in pieces of any size, and yields each record once it is whole."""

    def __init__(self, order: str, offset: int, header: Header | None = None) -> None:
        """`offset` is the first byte's. With a `header`, runs keep only the fields that its events have."""
        self._order = order
        self._file_header = header
        self._header = struct.Struct(order + HEADER).unpack_from
        self._smallest, self._largest = 0xFFFF, 0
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
                    item = self._run_at(data, position, size)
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

    def _run_at(self, data: bytes, start: int, size: int) -> SampleRun:
        """The run that begins with the whole sample at `start`. It may leave later samples to the next."""
        self._smallest, self._largest = min(self._smallest, size), max(self._largest, size)
        if self._smallest == self._largest and size % 8 == 0 and self._repeats_ahead(data, start, size):
            run = data[start : start + size * self._count_alike(data, start, size)]
            return SampleRun(run, run, size, self._order, self.offset)
        head_size = self._file_header.head_size if self._file_header else _LONGEST_HEAD
        stride = min(self._smallest & ~7, head_size)
        heads, end = self._walk(data, start, stride)
        return SampleRun(data[start:end], b"".join(heads), stride, self._order, self.offset)

    def _repeats_ahead(self, data: bytes, start: int, size: int) -> bool:
        """Whether a sample well ahead has the same header, which suggests a long run of one size."""
        later = start + _SHORT_RUN * size
        return data[start : start + HEADER_SIZE] == data[later : later + HEADER_SIZE]

    def _walk(self, data: bytes, position: int, stride: int) -> tuple[list[bytes], int]:
        """Collect heads up to the first record that is no sample or is too short, and give its offset."""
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
