"""Reads the header of a perf.data file: its events and features. In a pipe, these come as records."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import HEADER_SIZE
from pytest_pmu.abi.records.cursor import Cursor, text_of
from pytest_pmu.abi.records.types import MalformedRecord
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.damage import MAX_EVENTS, Damage, check_section
from pytest_pmu.perfdata.event import MIN_ATTR_SIZE, CapturedEvent
from pytest_pmu.perfdata.file import CaptureFile
from pytest_pmu.perfdata.runs import RawRecord

FILE_HEADER = "8s8Q32s"
"""Magic, own size, an attr entry's size; offset and size of attrs, data and event types; feature bits."""
FILE_HEADER_SIZE = 104
PIPE_HEADER_SIZE = 16
SECTION_SIZE = 16
FEATURE_COUNT = 256
HEADER_RECORDS = frozenset({kinds.ATTR, kinds.EVENT_TYPE, kinds.BUILD_ID, kinds.EVENT_UPDATE, kinds.FEATURE})

_SIZE_WITHOUT_FEATURES = 72
_EVENT_TYPE_SIZE = 72
_UPDATE_NAME = 2


@contextmanager
def located(offset: int, what: str) -> Iterator[None]:
    try:
        yield
    except MalformedRecord as error:
        raise Damage(offset, f"in {what}, {error}") from None


class Header:
    def __init__(self, order: str = "<") -> None:
        self.order = order
        self.events: list[CapturedEvent] = []
        self.by_id: dict[int, CapturedEvent] = {}
        self.head_size = HEADER_SIZE
        """Where the fields with a fixed place end, in the samples that have the most of them."""
        self.features: dict[int, bytes] = {}
        self.facts: dict[str, str] = {}
        """The machine and the command, where the file gives them."""
        self.build_ids: dict[str, bytes] = {}
        self.compression: features.Compression | None = None

    def add_event(self, event: CapturedEvent) -> None:
        if len(self.events) >= MAX_EVENTS:
            raise MalformedRecord(f"the limit of {MAX_EVENTS:,} events is passed")
        self.events.append(event)
        self.head_size = max(self.head_size, max(event.codec.sample.places.values(), default=0) + 8)
        self.by_id.update(dict.fromkeys(event.ids, event))

    def add_feature(self, number: int, data: bytes) -> None:
        self.features[number] = data
        cursor = Cursor(data, self.order)
        if not data:
            return
        if number in features.TEXTS:
            self.facts[features.TEXTS[number]] = features.read_text(cursor)
        elif number == features.CMDLINE:
            self.facts["command"] = " ".join(features.read_text(cursor) for _ in range(*cursor.fields("I")))
        elif number == features.BUILD_ID:
            self.build_ids.update(features.read_build_ids(cursor))
        elif number == features.COMPRESSED:
            self.compression = features.Compression(*cursor.fields("5I"))
        elif number == features.EVENT_DESC:
            for in_place, (name, ids) in zip(self.events, features.read_event_names(cursor), strict=False):
                (self.by_id.get(ids[0], in_place) if ids else in_place).given_name = name

    def add_record(self, record: RawRecord) -> None:
        """Take in a record whose kind is one of HEADER_RECORDS."""
        cursor = Cursor(record.data, self.order, HEADER_SIZE)
        with located(record.offset, f"a record of type {kinds.name_of(record.kind)}"):
            if record.kind == kinds.ATTR:
                size = Cursor(record.data, self.order, HEADER_SIZE).fields("4xI")[0]
                attr = cursor.take(max(size, MIN_ATTR_SIZE))
                self.add_event(CapturedEvent(attr, cursor.words(cursor.left // 8), self.order))
            elif record.kind == kinds.FEATURE:
                self.add_feature(cursor.word(), cursor.take(cursor.left))
            elif record.kind == kinds.BUILD_ID:
                self.build_ids.update(features.read_build_ids(Cursor(record.data, self.order)))
            elif record.kind == kinds.EVENT_TYPE:
                self.name_by_config(cursor.word(), text_of(cursor.take(cursor.left)))
            elif cursor.word() == _UPDATE_NAME and (event := self.by_id.get(cursor.word())):
                event.given_name = text_of(cursor.take(cursor.left))

    def name_by_config(self, config: int, name: str) -> None:
        """Name the event with this config, if there is exactly one. Old files name events this way."""
        matching = [event for event in self.events if event.attr["config"] == config]
        if len(matching) == 1 and not matching[0].given_name:
            matching[0].given_name = name


class FileSections:
    """Reads the header and finds the data of a perf.data file that was not written to a pipe."""

    def __init__(self, file: CaptureFile, header: Header) -> None:
        self._file, self._header = file, header
        (size,) = struct.unpack_from(header.order + "Q", file.head, 8)
        if size != _SIZE_WITHOUT_FEATURES and not FILE_HEADER_SIZE <= size <= 4096:
            raise Damage(8, f"the header claims to be {size:,} bytes long")
        fixed = self._read(0, min(size, FILE_HEADER_SIZE), "the header").ljust(FILE_HEADER_SIZE, b"\0")
        _, _, entry_size, *sections, self._bitmap = struct.unpack(header.order + FILE_HEADER, fixed)
        attrs, attrs_size, self.data_start, data_size, types, types_size = sections
        self.unfinished = data_size == 0 and file.size() > self.data_start
        """The recorder was killed before it could say where the data ends."""
        self.data_end = self.data_start + data_size
        if self.data_start < size:
            raise Damage(40, "the data is said to start inside the header")
        self._read_events(attrs, attrs_size, entry_size)
        self._old_names = self._read(types, types_size, "the event names")

    def _read(self, offset: int, size: int, what: str) -> bytes:
        end = self._file.size()
        check_section(min(offset, end), size, what)
        if size and offset + size > end:
            raise Damage(end, f"the file is truncated, and ends before the end of {what}")
        return self._file.read(offset, size)

    def _read_events(self, start: int, size: int, entry_size: int) -> None:
        if entry_size < MIN_ATTR_SIZE + SECTION_SIZE or size % entry_size:
            raise Damage(16, f"{size:,} bytes of events cannot be entries of {entry_size:,} bytes")
        order = self._header.order
        table, id_bytes = Cursor(self._read(start, size, "the events"), order), 0
        while table.left:
            with located(start + table.position, "the events"):
                attr = table.take(entry_size - SECTION_SIZE)
                ids_start, ids_size = table.words(2)
                id_bytes += ids_size
                if id_bytes > self._file.size():
                    raise MalformedRecord("the ids take more than the whole file")
                ids = Cursor(self._read(ids_start, ids_size, "an event's ids"), order).words(ids_size // 8)
                self._header.add_event(CapturedEvent(attr, ids, order))

    def read_features(self) -> bool:
        """Add the optional sections to the header. False if the file ends before they do."""
        whole = not self.unfinished and self._read_feature_sections()
        names = Cursor(self._old_names, self._header.order)
        while names.left >= _EVENT_TYPE_SIZE:
            self._header.name_by_config(names.word(), text_of(names.take(_EVENT_TYPE_SIZE - 8)))
        return whole

    def _read_feature_sections(self) -> bool:
        numbers, end = self._feature_numbers(), self._file.size()
        if self.data_end + SECTION_SIZE * len(numbers) > end:
            return False
        table = Cursor(self._file.read(self.data_end, SECTION_SIZE * len(numbers)), self._header.order)
        total = 0
        for number in numbers:
            start, size = table.words(2)
            total += size
            check_section(self.data_end + table.position - SECTION_SIZE, total, "the header's features")
            if start + size > end:
                return False
            with located(start, f"header feature {number}"):
                self._header.add_feature(number, self._file.read(start, size))
        return True

    def _feature_numbers(self) -> list[int]:
        # The bits are in `long`s, whose size the file does not give. On a big-endian machine that
        # matters, and as in perf the size is right if the host's name is then among the features.
        for code, width in (("4Q", 64), ("8I", 32), ("4Q", 64)):
            words = struct.unpack(self._header.order + code, self._bitmap)
            numbers = [n for n in range(FEATURE_COUNT) if words[n // width] >> n % width & 1]
            if features.HOSTNAME in numbers:
                break
        return numbers
