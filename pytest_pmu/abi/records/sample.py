"""The body of a SAMPLE record, whose fields are chosen by the event's attributes."""

import struct
from collections.abc import Mapping
from typing import Any

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records.cursor import Cursor
from pytest_pmu.abi.records.types import Count, ReadValues, Sample

# Each is one word. They come first and in this order, so their places are the same in every sample.
_LEADING = (
    (abi.PERF_SAMPLE_IDENTIFIER, "Q", ("id",)),
    (abi.PERF_SAMPLE_IP, "Q", ("ip",)),
    (abi.PERF_SAMPLE_TID, "ii", ("pid", "tid")),
    (abi.PERF_SAMPLE_TIME, "Q", ("time",)),
    (abi.PERF_SAMPLE_ADDR, "Q", ("addr",)),
    (abi.PERF_SAMPLE_ID, "Q", ("id",)),
    (abi.PERF_SAMPLE_STREAM_ID, "Q", ("stream_id",)),
    (abi.PERF_SAMPLE_CPU, "I4x", ("cpu",)),
    (abi.PERF_SAMPLE_PERIOD, "Q", ("period",)),
)


class ReadLayout:
    """Counts as `read_format` lays them out: in a sample, or in what `read` returns."""

    def __init__(self, read_format: int) -> None:
        def chosen(**bits: int) -> list[str]:
            return [name for name, bit in bits.items() if read_format & bit]

        self._group = bool(read_format & abi.PERF_FORMAT_GROUP)
        self._times = chosen(
            enabled=abi.PERF_FORMAT_TOTAL_TIME_ENABLED, running=abi.PERF_FORMAT_TOTAL_TIME_RUNNING
        )
        self._extras = chosen(id=abi.PERF_FORMAT_ID, lost=abi.PERF_FORMAT_LOST)

    def decode(self, cursor: Cursor) -> ReadValues:
        def named(names: list[str]) -> dict[str, int]:
            return dict(zip(names, cursor.words(len(names)), strict=True))

        first = cursor.word()
        times = named(self._times)
        if not self._group:
            return ReadValues((Count(first, **named(self._extras)),), **times)
        return ReadValues(tuple(Count(cursor.word(), **named(self._extras)) for _ in range(first)), **times)


class SampleLayout:
    def __init__(self, attr: Mapping[str, int], order: str) -> None:
        sample_type = attr.get("sample_type", 0)
        leading = [(codes, names) for bit, codes, names in _LEADING if sample_type & bit]
        self._leading = struct.Struct(order + "".join(codes for codes, _ in leading))
        self._leading_names = [name for _, names in leading for name in names]
        self._has_callchain = bool(sample_type & abi.PERF_SAMPLE_CALLCHAIN)
        self._read = None
        if sample_type & abi.PERF_SAMPLE_READ:
            self._read = ReadLayout(attr.get("read_format", 0))
        self.places: dict[str, int] = {}
        """Where each leading word starts, in bytes from the start of the record."""
        for index, (_, names) in enumerate(leading, 1):
            self.places.setdefault(names[0], 8 * index)

    def decode(self, cursor: Cursor, misc: int) -> Sample:
        leading = self._leading.unpack(cursor.take(self._leading.size))
        fields: dict[str, Any] = dict(zip(self._leading_names, leading, strict=True))
        if self._read:
            fields["read"] = self._read.decode(cursor)
        if self._has_callchain:
            fields["callchain"] = cursor.words(cursor.word())
        return Sample(misc=misc, **fields)
