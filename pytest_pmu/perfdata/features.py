"""The header's optional sections, which perf calls features."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records.codec import HEADER, framed
from pytest_pmu.abi.records.cursor import Cursor, padded_text, text_of
from pytest_pmu.abi.records.types import MalformedRecord
from pytest_pmu.perfdata.event import MIN_ATTR_SIZE, CapturedEvent

TRACING_DATA = 1
BUILD_ID = 2
HOSTNAME = 3
OSRELEASE = 4
VERSION = 5
ARCH = 6
NRCPUS = 7
CPUDESC = 8
CMDLINE = 11
EVENT_DESC = 12
GROUP_DESC = 17
AUXTRACE = 18
DIR_FORMAT = 24
COMPRESSED = 27

TEXTS = {HOSTNAME: "host", OSRELEASE: "kernel", VERSION: "recorder", ARCH: "architecture", CPUDESC: "cpu"}
ZSTD = 1

_NAME_ALIGNMENT = 64
_BUILD_ID_HAS_SIZE = 1 << 15
_BUILD_ID_ENTRY = "i20sB3x"


class Compression(NamedTuple):
    version: int
    type: int
    level: int
    ratio: int
    buffer_size: int
    """The most that one record expands to."""


def read_text(cursor: Cursor) -> str:
    return text_of(cursor.take(*cursor.fields("I")))


def pack_text(text: str, order: str) -> bytes:
    data = padded_text(text, _NAME_ALIGNMENT)
    return struct.pack(order + "I", len(data)) + data


def read_event_names(cursor: Cursor) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each event's name and ids."""
    count, attr_size = cursor.fields("II")
    if count and attr_size < MIN_ATTR_SIZE:
        raise MalformedRecord(f"an event's attributes take {attr_size} bytes")
    for _ in range(count):
        cursor.take(attr_size)
        (id_count,) = cursor.fields("I")
        yield read_text(cursor), cursor.words(id_count)


def pack_event_names(events: Sequence[CapturedEvent], attr_size: int, order: str) -> bytes:
    parts = [struct.pack(order + "II", len(events), attr_size)]
    for event in events:
        parts += event.attr_of_size(attr_size), struct.pack(order + "I", len(event.ids))
        parts += pack_text(event.name, order), struct.pack(f"{order}{len(event.ids)}Q", *event.ids)
    return b"".join(parts)


def pack_groups(groups: Sequence[tuple[int, int]], order: str) -> bytes:
    """The GROUP_DESC section. Each group is given as its leader's index and its number of events."""
    entries = (pack_text("{anon_group}", order) + struct.pack(order + "II", *group) for group in groups)
    return struct.pack(order + "I", len(groups)) + b"".join(entries)


def read_build_ids(cursor: Cursor) -> Iterator[tuple[str, bytes]]:
    """Each path and its build id. Older recorders pad a short id with zeros to 20 bytes."""
    while cursor.left:
        _, misc, size = cursor.fields(HEADER)
        entry = Cursor(cursor.take(size - 8), cursor.order)
        _, build_id, length = entry.fields(_BUILD_ID_ENTRY)
        yield text_of(entry.take(entry.left)), build_id[:length] if misc & _BUILD_ID_HAS_SIZE else build_id


def pack_build_ids(build_ids: Mapping[str, bytes], order: str) -> bytes:
    parts = []
    for path, build_id in build_ids.items():
        mode = abi.PERF_RECORD_MISC_KERNEL if path.startswith("[kernel") else abi.PERF_RECORD_MISC_USER
        entry = struct.pack(order + _BUILD_ID_ENTRY, -1, build_id, min(20, len(build_id)))
        parts.append(framed(0, mode | _BUILD_ID_HAS_SIZE, entry + padded_text(path, _NAME_ALIGNMENT), order))
    return b"".join(parts)
