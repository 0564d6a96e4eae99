"""Reads the records of a perf.data file in order, whichever program recorded it."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER_SIZE, RecordCodec
from pytest_pmu.abi.records.cursor import Cursor
from pytest_pmu.abi.records.types import MalformedRecord, Record
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.damage import CaptureError, Damage, explained
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.expansion import Expander
from pytest_pmu.perfdata.file import MAGICS, CaptureFile
from pytest_pmu.perfdata.framing import Framer
from pytest_pmu.perfdata.header import HEADER_RECORDS, PIPE_HEADER_SIZE, FileSections, Header, located
from pytest_pmu.perfdata.runs import RawRecord, SampleRun

Item = RawRecord | SampleRun
_COMPRESSED = (kinds.COMPRESSED, kinds.COMPRESSED2)
_MAX_TRAILING_TEXT = 1 << 16
_TEXT_BYTES = bytes(range(32, 127)) + b"\t\n\r\x1b"


@contextmanager
def reading(stream: BinaryIO, name: str) -> Iterator["Reader"]:
    with explained(name), closing(CaptureFile(stream, name)) as file:
        yield Reader(file)


class Reader:
    """Reads one capture. `counts`, `truncation` and a pipe's `header` are complete when `items` ends."""

    def __init__(self, file: CaptureFile) -> None:
        self.file = file
        if not file.head.startswith(MAGICS):
            found = f"it starts with {file.head!r}" if file.head else "it is empty"
            raise CaptureError(
                f"{file.name} is not a perf.data file: at offset 0, {found}. "
                "Name a file that `perf record` or --pmu-record wrote."
            )
        if len(file.head) < PIPE_HEADER_SIZE:
            raise Damage(len(file.head), "the file is truncated, and ends before the end of the header")
        # The header's size is small, so it gives the byte order away even where the magic does not.
        self._order = "<" if any(file.head[8:12]) else ">"
        self.piped = struct.unpack_from(self._order + "Q", file.head, 8) == (PIPE_HEADER_SIZE,)
        self.header = Header(self._order)
        self._sections = None if self.piped else FileSections(file, self.header)
        self._features_whole = self._sections is None or self._sections.read_features()
        if features.DIR_FORMAT in self.header.features:
            raise CaptureError(
                f"{file.name} is the index of a folder from `perf record --threads`, and holds no samples. "
                "Make one file of it with `perf inject -i FOLDER -o FILE`."
            )
        self.counts: Counter[int] = Counter()
        self.truncation: str | None = None
        """A sentence that says where the file stops short, if it does."""
        self.expander: Expander | None = None

    def items(self) -> Iterator[Item]:
        """Everything in the file's order, with compressed records replaced by what they hold."""
        if self.piped:
            self.header = Header(self._order)
        self.counts, self.expander = Counter(), None
        inner, last_packed = Framer(self._order, 0, self.header), 0
        for item in self._outer_items():
            if item.kind not in _COMPRESSED:
                yield self._counted(item)
                continue
            self.counts[item.kind] += 1
            last_packed = item.offset
            yield from self._unpacked(item, inner)
        if inner.held and not self.truncation:
            self._truncated(last_packed, "the compressed data ends inside a record")

    def decode(self, record: RawRecord) -> Record:
        event = self.event_of(record) or next(iter(self.header.events), None)
        try:
            return (event.codec if event else RecordCodec({}, self._order)).decode(record.data)
        except MalformedRecord as error:
            kind = kinds.name_of(record.kind)
            raise Damage(record.offset, f"in a record of type {kind}, {error}") from None

    def event_of(self, record: RawRecord) -> CapturedEvent | None:
        """The event that a record belongs to, or None if its id is not that of any of the file's events."""
        events = self.header.events
        if len(events) < 2:
            return events[0] if events else None
        place = None  # without IDENTIFIER, which comes last, all events have the same layout
        if record.kind == kinds.SAMPLE:
            place = events[0].codec.sample.places.get("id")
        elif events[0].attr["sample_type"] & abi.PERF_SAMPLE_IDENTIFIER:
            place = len(record.data) - 8
        if place is None or not HEADER_SIZE <= place <= len(record.data) - 8:
            return events[0]
        return self.event_with_id(*struct.unpack_from(self._order + "Q", record.data, place))

    def event_with_id(self, number: int) -> CapturedEvent | None:
        return self.header.by_id.get(number) if number else self.header.events[0]

    def _counted(self, item: Item) -> Item:
        if isinstance(item, SampleRun):
            if not self.header.events:
                raise Damage(item.offset, "a sample comes before any event is described")
            self.counts[item.kind] += len(item)
        else:
            self.counts[item.kind] += 1
            if item.kind in HEADER_RECORDS:
                self.header.add_record(item)
        return item

    def _unpacked(self, record: Item, inner: Framer) -> Iterator[Item]:
        cursor = Cursor(record.data, self._order, HEADER_SIZE)
        with located(record.offset, "a compressed record"):
            data = cursor.take(cursor.word() if record.kind == kinds.COMPRESSED2 else cursor.left)
        self.expander = self.expander or Expander()
        for piece in self.expander.feed(data, record.offset + cursor.position - len(data)):
            try:
                for item in inner.feed(piece):
                    if item.kind in _COMPRESSED:
                        raise Damage(0, "there is another compressed record")
                    if isinstance(item, SampleRun):
                        item.offset, item.packed = record.offset, True
                    else:
                        item = item._replace(offset=record.offset)
                    yield self._counted(item)
            except Damage as damage:
                raise Damage(record.offset, f"inside a compressed record, {damage.cause}") from None

    def _outer_items(self) -> Iterator[Item]:
        sections = self._sections
        start = sections.data_start if sections else PIPE_HEADER_SIZE
        end = sections.data_end if sections and not sections.unfinished else None
        framer, chunks = Framer(self._order, start, self.header), self.file.chunks(start, end)
        try:
            for chunk in chunks:
                yield from framer.feed(chunk)
        except Damage:
            if self.piped and _only_text(framer.rest, chunks):  # perf's messages, when it ran with 2>&1
                return
            raise
        reached = framer.offset + framer.held
        if sections and sections.unfinished:
            self._truncated(reached, "the recorder was stopped before it finished the file")
        elif framer.held and reached == end:
            raise Damage(framer.offset, "a record runs past the end of the data")
        elif framer.held:
            self._truncated(framer.offset, "it ends inside the record that starts there")
        elif end is not None and reached < end:
            self._truncated(reached, f"the data should go on to offset {end}")
        elif not self._features_whole:
            self._truncated(self.file.size(), "the header's features, which follow the data, are cut off")
        elif self.file.expander and self.file.expander.within_frame:
            self._truncated(reached, f"its {self.file.expander.method} stream has no end")

    def _truncated(self, offset: int, cause: str) -> None:
        self.truncation = (
            f"{self.file.name} is truncated at offset {offset} ({offset:#x}): {cause}. "
            "Only what comes before that was read. Copy it again, or record it again."
        )


def _only_text(start: bytes, chunks: Iterator[bytes]) -> bool:
    while len(start) <= _MAX_TRAILING_TEXT and (chunk := next(chunks, None)) is not None:
        start += chunk
    return len(start) <= _MAX_TRAILING_TEXT and not start.translate(None, _TEXT_BYTES)
