"""One codec for the records of a ring buffer and of a file."""

import struct
from collections.abc import Callable, Mapping
from typing import Any

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.cursor import Cursor, padded_text
from pytest_pmu.abi.records.sample import SampleLayout
from pytest_pmu.abi.records.types import (
    Comm,
    Lost,
    LostSamples,
    MalformedRecord,
    Mmap,
    Record,
    SampleId,
    Task,
    Unknown,
)

HEADER = "IHH"
"""A record's kind, its `misc` flags and its size, this header included."""
HEADER_SIZE = 8
MAX_RECORD_SIZE = 0xFFFF

# Each kind's class, and the struct codes of the fields with which it starts.
_FIXED: dict[int, tuple[Callable[..., Record], str]] = {
    kinds.MMAP: (Mmap, "iiQQQ"),
    kinds.MMAP2: (Mmap, "iiQQQ"),
    kinds.COMM: (Comm, "ii"),
    kinds.FORK: (Task, "iiiiQ"),
    kinds.EXIT: (Task, "iiiiQ"),
    kinds.LOST: (Lost, "QQ"),
    kinds.LOST_SAMPLES: (LostSamples, "Q"),
}
_MMAP2_INODE = "IIQQII"
_MMAP2_BUILD_ID = "B3x20sII"
_TRAILER = (
    (abi.PERF_SAMPLE_TID, "ii", ("pid", "tid")),
    (abi.PERF_SAMPLE_TIME, "Q", ("time",)),
    (abi.PERF_SAMPLE_ID, "Q", ("id",)),
    (abi.PERF_SAMPLE_STREAM_ID, "Q", ("stream_id",)),
    (abi.PERF_SAMPLE_CPU, "I4x", ("cpu",)),
    (abi.PERF_SAMPLE_IDENTIFIER, "Q", ("id",)),
)


def framed(kind: int, misc: int, body: bytes, order: str = "<") -> bytes:
    size = HEADER_SIZE + len(body)
    if size > MAX_RECORD_SIZE:
        raise MalformedRecord(f"a record of {size:,} bytes is over the limit of {MAX_RECORD_SIZE:,}")
    return struct.pack(order + HEADER, kind, misc, size) + body


class RecordCodec:
    """The records of one event, given its perf_event_attr and the byte order ("<" or ">")."""

    def __init__(self, attr: Mapping[str, int], order: str = "<") -> None:
        self.order = order
        self.sample = SampleLayout(attr, order)
        chosen = attr.get("sample_type", 0) if attr.get("sample_id_all") else 0
        trailer = [(codes, names) for bit, codes, names in _TRAILER if chosen & bit]
        self._trailer = struct.Struct(order + "".join(codes for codes, _ in trailer))
        self._trailer_names = [name for _, names in trailer for name in names]

    def decode(self, data: bytes) -> Record:
        """One whole record, header included. Raises MalformedRecord."""
        cursor = Cursor(data, self.order)
        kind, misc, _ = cursor.fields(HEADER)
        if kind == kinds.SAMPLE:
            return self.sample.decode(cursor, misc)
        if kind not in _FIXED:
            return Unknown(data[HEADER_SIZE:], kind, misc)
        build, codes = _FIXED[kind]
        fixed = cursor.fields(codes)
        more = self._decode_mmap2(cursor, misc) if kind == kinds.MMAP2 else {}
        if build in (Mmap, Comm):
            fixed += (cursor.string(),)
        # Records that `perf record` made up may lack the trailer.
        if cursor.left >= self._trailer.size:
            trailer = self._trailer.unpack_from(data, len(data) - self._trailer.size)
            more["sample_id"] = SampleId(**dict(zip(self._trailer_names, trailer, strict=True)))
        return build(*fixed, kind=kind, misc=misc, **more)

    def encode(self, record: Mmap | Comm | Task | Lost | LostSamples) -> bytes:
        """Only the kernel writes samples."""
        codes = _FIXED[record.kind][1]
        body = struct.pack(self.order + codes, *record[: len(codes)])
        if isinstance(record, Mmap):
            if record.kind == kinds.MMAP2:
                body += self._encode_mmap2(record)
            body += padded_text(record.filename)
        elif isinstance(record, Comm):
            body += padded_text(record.name)
        body += self._trailer.pack(*(getattr(record.sample_id, name) for name in self._trailer_names))
        return framed(record.kind, record.misc, body, self.order)

    def _decode_mmap2(self, cursor: Cursor, misc: int) -> dict[str, Any]:
        if misc & abi.PERF_RECORD_MISC_MMAP_BUILD_ID:
            size, build_id, prot, flags = cursor.fields(_MMAP2_BUILD_ID)
            return {"build_id": build_id[:size], "prot": prot, "flags": flags}
        names = ("major", "minor", "inode", "generation", "prot", "flags")
        return dict(zip(names, cursor.fields(_MMAP2_INODE), strict=True))

    def _encode_mmap2(self, record: Mmap) -> bytes:
        if record.misc & abi.PERF_RECORD_MISC_MMAP_BUILD_ID:
            identity = (len(record.build_id), record.build_id)
            return struct.pack(self.order + _MMAP2_BUILD_ID, *identity, record.prot, record.flags)
        inode = (record.major, record.minor, record.inode, record.generation)
        return struct.pack(self.order + _MMAP2_INODE, *inode, record.prot, record.flags)
