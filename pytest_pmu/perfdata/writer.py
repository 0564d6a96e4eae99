"""Writing a perf.data file that perf reads, plain or with zstd records."""

import struct
from collections.abc import Callable
from typing import BinaryIO

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER_SIZE, MAX_RECORD_SIZE, framed
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.header import FEATURE_COUNT, FILE_HEADER, FILE_HEADER_SIZE, SECTION_SIZE, Header
from pytest_pmu.unpatched import shutil, tempfile

DEFAULT_LEVEL = 3
_MAGIC = 0x32454C4946524550  # "PERFILE2", when written little-endian
_FRAME_INPUT = 256 << 10


class Writer:
    """Keeps records in a temporary file until `finish`, so the header can come last and no seek is needed."""

    def __init__(self, order: str = "<", level: int | None = None) -> None:
        """`level` is the zstd compression level; None writes plain records."""
        self._order = order
        self._level = level
        self._data = tempfile.TemporaryFile()
        self._waiting = bytearray()
        self._expanded = self._compressed = 0
        self._compress: Callable[[bytes], bytes] | None = None
        if level is not None:
            import zstandard

            self._compress = zstandard.ZstdCompressor(level=level, write_checksum=True).compress

    def add(self, kind: int, data: bytes) -> None:
        """Append one or more encoded records of one kind."""
        if self._compress is None or kind >= kinds.ATTR:  # perf looks for the recorder's own outside
            self._flush()
            self._data.write(data)
            return
        self._waiting += data
        if len(self._waiting) >= _FRAME_INPUT:
            self._flush()

    def _flush(self) -> None:
        for start in range(0, len(self._waiting), _FRAME_INPUT):
            self._write_frames(bytes(self._waiting[start : start + _FRAME_INPUT]))
        self._waiting.clear()

    def _write_frames(self, data: bytes) -> None:
        # perf fails on a record that yields no output by itself, so each holds a whole frame.
        assert self._compress is not None
        frame = self._compress(data)
        if HEADER_SIZE + len(frame) > MAX_RECORD_SIZE:
            self._write_frames(data[: len(data) // 2])
            self._write_frames(data[len(data) // 2 :])
            return
        self._data.write(framed(kinds.COMPRESSED, 0, frame, self._order))
        self._expanded += len(data)
        self._compressed += len(frame)

    def finish(self, header: Header, output: BinaryIO) -> None:
        self._flush()
        order, events = self._order, header.events
        attr_size = max((event.needed_attr_size for event in events), default=128)
        ids, entries = b"", b""
        for event in events:
            place = struct.pack(order + "QQ", FILE_HEADER_SIZE + len(ids), 8 * len(event.ids))
            entries += event.attr_of_size(attr_size) + place
            ids += struct.pack(f"{order}{len(event.ids)}Q", *event.ids)
        attrs_start = FILE_HEADER_SIZE + len(ids)
        data_start, data_size = attrs_start + len(entries), self._data.tell()
        # An empty data section would say that the recorder was killed.
        filler = b"" if data_size else framed(kinds.FINISHED_ROUND, 0, b"", order)
        data_size += len(filler)
        sections = self._features(header, attr_size)
        bits = sum(1 << number for number in sections)
        bitmap = struct.pack(order + "4Q", *(bits >> shift & 2**64 - 1 for shift in range(0, 256, 64)))
        layout = (attr_size + SECTION_SIZE, attrs_start, len(entries), data_start, data_size, 0, 0)
        magic = struct.pack(order + "Q", _MAGIC)
        output.write(struct.pack(order + FILE_HEADER, magic, FILE_HEADER_SIZE, *layout, bitmap))
        output.write(ids + entries + filler)
        self._data.seek(0)
        shutil.copyfileobj(self._data, output)
        offset = data_start + data_size + SECTION_SIZE * len(sections)
        for section in sections.values():
            output.write(struct.pack(order + "QQ", offset, len(section)))
            offset += len(section)
        output.writelines(sections.values())

    def _features(self, header: Header, attr_size: int) -> dict[int, bytes]:
        # The index of AUXTRACE records holds offsets into the old file; perf does without it.
        stale = (features.COMPRESSED, features.AUXTRACE)
        sections = {n: data for n, data in header.features.items() if n < FEATURE_COUNT and n not in stale}
        sections[features.EVENT_DESC] = features.pack_event_names(header.events, attr_size, self._order)
        if header.build_ids and features.BUILD_ID not in sections:
            sections[features.BUILD_ID] = features.pack_build_ids(header.build_ids, self._order)
        if self._level is not None:
            ratio = round(self._expanded / self._compressed) if self._compressed else 1
            compression = features.Compression(1, features.ZSTD, self._level, ratio, 2 * _FRAME_INPUT)
            sections[features.COMPRESSED] = struct.pack(self._order + "5I", *compression)
        return dict(sorted(sections.items()))

    def close(self) -> None:
        self._data.close()
