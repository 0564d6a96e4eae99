"""The body of a SAMPLE record, whose fields are chosen by the event's attributes."""

import struct
from collections.abc import Mapping
from itertools import chain
from typing import Any

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records.cursor import Cursor
from pytest_pmu.abi.records.types import Branch, Count, ReadValues, Registers, Sample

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
# The rest, in the kernel's order, which is not that of the bits.
_FOLLOWING = (
    (abi.PERF_SAMPLE_READ, "read"),
    (abi.PERF_SAMPLE_CALLCHAIN, "callchain"),
    (abi.PERF_SAMPLE_RAW, "raw"),
    (abi.PERF_SAMPLE_BRANCH_STACK, "branches"),
    (abi.PERF_SAMPLE_REGS_USER, "user_registers"),
    (abi.PERF_SAMPLE_STACK_USER, "user_stack"),
    (abi.PERF_SAMPLE_WEIGHT | abi.PERF_SAMPLE_WEIGHT_STRUCT, "weight"),
    (abi.PERF_SAMPLE_DATA_SRC, "data_src"),
    (abi.PERF_SAMPLE_TRANSACTION, "transaction"),
    (abi.PERF_SAMPLE_REGS_INTR, "interrupt_registers"),
    (abi.PERF_SAMPLE_PHYS_ADDR, "phys_addr"),
    (abi.PERF_SAMPLE_CGROUP, "cgroup"),
    (abi.PERF_SAMPLE_DATA_PAGE_SIZE, "data_page_size"),
    (abi.PERF_SAMPLE_CODE_PAGE_SIZE, "code_page_size"),
    (abi.PERF_SAMPLE_AUX, "aux"),
)


def _words(order: str, *values: int) -> bytes:
    return struct.pack(f"{order}{len(values)}Q", *values)


class ReadLayout:
    """Counts as `read_format` lays them out: in a sample, a READ record, or what `read` returns."""

    def __init__(self, read_format: int, order: str) -> None:
        def chosen(**bits: int) -> list[str]:
            return [name for name, bit in bits.items() if read_format & bit]

        self._order = order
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

    def encode(self, values: ReadValues) -> bytes:
        times = [getattr(values, name) for name in self._times]
        counts = [[count.value, *(getattr(count, name) for name in self._extras)] for count in values.counts]
        if self._group:
            return _words(self._order, len(counts), *times, *chain.from_iterable(counts))
        return _words(self._order, counts[0][0], *times, *counts[0][1:])


class SampleLayout:
    def __init__(self, attr: Mapping[str, int], order: str) -> None:
        sample_type = attr.get("sample_type", 0)
        leading = [(codes, names) for bit, codes, names in _LEADING if sample_type & bit]
        self._order = order
        self._leading = struct.Struct(order + "".join(codes for codes, _ in leading))
        self._leading_names = [name for _, names in leading for name in names]
        self._following = [name for bit, name in _FOLLOWING if sample_type & bit]
        self._branch_type = attr.get("branch_sample_type", 0)
        self._register_counts = {
            "user_registers": attr.get("sample_regs_user", 0).bit_count(),
            "interrupt_registers": attr.get("sample_regs_intr", 0).bit_count(),
        }
        self.read = ReadLayout(attr.get("read_format", 0), order)
        self.places: dict[str, int] = {}
        """Where each leading word starts, in bytes from the start of the record."""
        for index, (_, names) in enumerate(leading, 1):
            self.places.setdefault(names[0], 8 * index)

    def decode(self, cursor: Cursor, misc: int) -> Sample:
        leading = self._leading.unpack(cursor.take(self._leading.size))
        fields: dict[str, Any] = dict(zip(self._leading_names, leading, strict=True))
        for name in self._following:
            match name:
                case "read":
                    fields[name] = self.read.decode(cursor)
                case "callchain":
                    fields[name] = cursor.words(cursor.word())
                case "raw":
                    fields[name] = cursor.take(*cursor.fields("I"))
                case "branches":
                    fields.update(self._decode_branches(cursor))
                case "user_registers" | "interrupt_registers":
                    kind = cursor.word()
                    fields[name] = Registers(kind, cursor.words(self._register_counts[name] if kind else 0))
                case "user_stack":
                    fields[name] = cursor.take(cursor.word())
                    fields["user_stack_used"] = cursor.word() if fields[name] else 0
                case "aux":
                    fields[name] = cursor.take(cursor.word())
                case _:
                    fields[name] = cursor.word()
        return Sample(misc=misc, **fields)

    def encode(self, sample: Sample) -> bytes:
        """The caller pads `raw`, `user_stack` and `aux`, since the kernel counts their padding as data."""
        order = self._order
        parts = [self._leading.pack(*(getattr(sample, name) for name in self._leading_names))]
        for name in self._following:
            value = getattr(sample, name)
            match name:
                case "read":
                    parts.append(self.read.encode(value))
                case "callchain":
                    parts.append(_words(order, len(value), *value))
                case "raw":
                    parts += struct.pack(order + "I", len(value)), value
                case "branches":
                    index = (
                        [sample.branch_index] if self._branch_type & abi.PERF_SAMPLE_BRANCH_HW_INDEX else []
                    )
                    entries = chain.from_iterable(value)
                    parts.append(_words(order, len(value), *index, *entries, *sample.branch_counters))
                case "user_registers" | "interrupt_registers":
                    parts.append(_words(order, value.abi, *value.values))
                case "user_stack":
                    used = _words(order, sample.user_stack_used) if value else b""
                    parts += _words(order, len(value)), value, used
                case "aux":
                    parts += _words(order, len(value)), value
                case _:
                    parts.append(_words(order, value))
        return b"".join(parts)

    def _decode_branches(self, cursor: Cursor) -> dict[str, Any]:
        count = cursor.word()
        index = cursor.word() if self._branch_type & abi.PERF_SAMPLE_BRANCH_HW_INDEX else 0
        words = cursor.words(3 * count)
        counters = cursor.words(count if self._branch_type & abi.PERF_SAMPLE_BRANCH_COUNTERS else 0)
        branches = tuple(map(Branch, words[::3], words[1::3], words[2::3]))
        return {"branch_index": index, "branches": branches, "branch_counters": counters}
