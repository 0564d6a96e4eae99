"""Packs a capture for a session: its profiles and its perf.data file. docs/captures.md has the layout."""

import json
import struct
from collections.abc import Sequence
from typing import Any

from pytest_pmu.perfdata.damage import CaptureError, Damage, check_section, explained
from pytest_pmu.perfdata.expansion import Expander
from pytest_pmu.stacks import Frame, Profile

_MAGIC = b"PMUC"
_VERSION = 1
_PREFIX = struct.Struct("<4sII")


def pack(profiles: Sequence[Profile], notes: Sequence[str], perf_data: bytes) -> bytes:
    import zstandard

    frames: dict[Frame, int] = {}
    stacks = {
        profile.event: [
            [cost, (profile.samples or {}).get(stack, 0), *(frames.setdefault(f, len(frames)) for f in stack)]
            for stack, cost in profile.costs.items()
        ]
        for profile in profiles
    }
    rows = [(frame.function, frame.object, frame.file, frame.line, frame.own) for frame in frames]
    document = {"frames": rows, "events": stacks, "notes": list(notes)}
    names = zstandard.ZstdCompressor(write_checksum=True).compress(json.dumps(document).encode())
    return _PREFIX.pack(_MAGIC, _VERSION, len(names)) + names + perf_data


def perf_data_in(payload: bytes, name: str) -> bytes:
    """The whole perf.data file in a payload. `name` is for error messages."""
    with explained(name):
        return payload[_names_end(payload, name) :]


def names_in(payload: bytes, name: str) -> tuple[list[Profile], list[str]]:
    """The profiles and notes that were stored with a capture. `name` is for error messages."""
    text = bytearray()
    with explained(name):
        for piece in Expander().feed(payload[_PREFIX.size : _names_end(payload, name)], _PREFIX.size):
            text += piece
            check_section(_PREFIX.size, len(text), "the table of names")
        try:
            return _names(json.loads(text))
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            raise Damage(_PREFIX.size, "the table of names is malformed") from None


def _names(document: Any) -> tuple[list[Profile], list[str]]:
    frames = [
        Frame(str(function), str(binary), str(file), int(line), bool(own))
        for function, binary, file, line, own in document["frames"]
    ]
    profiles = []
    for event, rows in document["events"].items():
        by_stack = {tuple(frames[number] for number in row[2:]): row for row in rows}
        costs, samples = ({stack: int(row[index]) for stack, row in by_stack.items()} for index in (0, 1))
        profiles.append(Profile(event, costs, samples))
    return profiles, [str(note) for note in document["notes"]]


def _names_end(payload: bytes, name: str) -> int:
    magic, version, size = _PREFIX.unpack(payload[: _PREFIX.size].ljust(_PREFIX.size, b"\0"))
    if magic != _MAGIC:
        raise Damage(0, "it does not start as a capture does")
    if version > _VERSION:
        raise CaptureError(
            f"{name} is in capture format {version}, from a later pytest-pmu; this one reads format "
            f"{_VERSION}. Upgrade pytest-pmu."
        )
    return _PREFIX.size + int(size)
