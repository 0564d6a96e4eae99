"""pprof's format: a gzipped protocol buffer. The field numbers are those of its profile.proto."""

import gzip
from collections.abc import Iterable, Sequence
from typing import TypeVar

from pytest_pmu.stacks import Frame, Profile

_Key = TypeVar("_Key")
_LENGTH_DELIMITED = 2


def pprof(profiles: Sequence[Profile]) -> bytes:
    """Encode profiles for pprof. Each event gives two sample types: EVENT_samples, and EVENT for the cost."""
    strings = {"": 0}
    frames: dict[Frame, int] = {}
    functions: dict[tuple[str, str], int] = {}
    objects: dict[str, int] = {}

    def text(string: str) -> int:
        return strings.setdefault(string, len(strings))

    parts = []
    for profile in profiles:
        unit = "nanoseconds" if profile.event.startswith(("cpu-clock", "task-clock")) else "count"
        parts.append(_bytes(1, _numbers({1: text(f"{profile.event}_samples"), 2: text("count")})))
        parts.append(_bytes(1, _numbers({1: text(profile.event), 2: text(unit)})))
    for index, profile in enumerate(profiles):
        for stack, cost in profile.costs.items():
            values = [0] * (2 * len(profiles))
            values[2 * index : 2 * index + 2] = (profile.samples or {}).get(stack, 0), cost
            locations = [_id(frames, frame) for frame in reversed(stack)]
            parts.append(_bytes(2, _packed(1, locations) + _packed(2, values)))
    for frame, number in frames.items():
        line = _numbers({1: _id(functions, (frame.function, frame.file)), 2: frame.line})
        location = _numbers({1: number, 2: _id(objects, frame.object or "[python]")})
        parts.append(_bytes(4, location + _bytes(4, line)))
    for name, number in objects.items():
        # Said to have its functions, files and lines, so that pprof does not look for the binary.
        parts.append(_bytes(3, _numbers({1: number, 5: text(name), 7: 1, 8: 1, 9: 1})))
    for (name, file), number in functions.items():
        parts.append(_bytes(5, _numbers({1: number, 2: text(name), 4: text(file)})))
    parts.append(_numbers({14: text(profiles[0].event if profiles else "")}))  # the type that is shown first
    parts += (_bytes(6, string.encode("utf-8", "replace")) for string in strings)
    return gzip.compress(b"".join(parts), mtime=0)


def _id(known: dict[_Key, int], key: _Key) -> int:
    return known.setdefault(key, len(known) + 1)


def _varint(number: int) -> bytes:
    number %= 2**64
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def _numbers(fields: dict[int, int]) -> bytes:
    return b"".join(_varint(field << 3) + _varint(value) for field, value in fields.items())


def _bytes(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | _LENGTH_DELIMITED) + _varint(len(data)) + data


def _packed(field: int, numbers: Iterable[int]) -> bytes:
    return _bytes(field, b"".join(map(_varint, numbers)))
