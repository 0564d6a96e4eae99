"""Cutting a stream of bytes into records. Consecutive samples stay together, to be decoded in bulk."""

import struct
from collections.abc import Callable, Iterator

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER, HEADER_SIZE
from pytest_pmu.perfdata.damage import Damage, check_section
from pytest_pmu.perfdata.runs import LONGEST_HEAD, RawRecord, RunFinder, SampleRun

_MAX_KIND = 0xFFFF


class Framer:
    """Fed the bytes in pieces of any size."""

    def __init__(self, order: str, offset: int, head_size: Callable[[], int] = lambda: LONGEST_HEAD) -> None:
        """`head_size` says how many bytes of each sample are worth putting in a run's table."""
        self._order = order
        self._head_size = head_size
        self._header = struct.Struct(order + HEADER).unpack_from
        self._finder = RunFinder(order)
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
                    item = self._finder.run_at(data, position, self.offset, self._head_size())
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
