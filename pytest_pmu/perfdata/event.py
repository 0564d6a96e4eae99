"""One sampled event of a perf.data file: its attributes, ids and name."""

import struct
from collections.abc import Mapping, Sequence

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.attr import pack_attr, unpack_attr
from pytest_pmu.abi.records.codec import RecordCodec

MIN_ATTR_SIZE = 64
# perf refuses an attr that is longer than its own, so a longer one is cut to this if the rest is empty.
_PORTABLE_ATTR_SIZE = 128
_ATTR_WORDS = "IIQQQQ8sIIQQQQIiQIHHIIQQ"
_FLAGS_INDEX = 6


class CapturedEvent:
    def __init__(self, raw_attr: bytes, ids: Sequence[int], order: str = "<", name: str = "") -> None:
        self.raw_attr = raw_attr
        """perf_event_attr in the file's byte order, with any fields that are newer than this program."""
        self.attr = unpack_attr(raw_attr if order == "<" else _swapped(raw_attr))
        self.ids = tuple(ids)
        self.given_name = name
        self.codec = RecordCodec(self.attr, order)

    @classmethod
    def of(cls, attr: Mapping[str, int], ids: Sequence[int], name: str, order: str = "<") -> "CapturedEvent":
        packed = pack_attr(attr)
        return cls(packed if order == "<" else _swapped(packed), ids, order, name)

    @property
    def name(self) -> str:
        return self.given_name or _base_name(self.attr) + _modifiers(self.attr)

    @property
    def fixed_period(self) -> int:
        """How many events a sample stands for, if it has no period of its own."""
        return self.attr["sample_period"] or 1

    @property
    def needed_attr_size(self) -> int:
        return max(_PORTABLE_ATTR_SIZE, -(-len(self.raw_attr.rstrip(b"\0")) // 8) * 8)

    def attr_of_size(self, size: int) -> bytes:
        resized = self.raw_attr[:4] + struct.pack(self.codec.order + "I", size) + self.raw_attr[8:size]
        return resized.ljust(size, b"\0")


def _swapped(attr: bytes) -> bytes:
    """A perf_event_attr in the other byte order, where bit fields also fill each byte from its other end."""
    size = struct.calcsize("<" + _ATTR_WORDS)
    words = list(struct.unpack("<" + _ATTR_WORDS, attr[:size].ljust(size, b"\0")))
    words[_FLAGS_INDEX] = bytes(int(f"{byte:08b}"[::-1], 2) for byte in words[_FLAGS_INDEX])
    return struct.pack(">" + _ATTR_WORDS, *words)[: len(attr)]


def _base_name(attr: Mapping[str, int]) -> str:
    from pytest_pmu.events.generic import BY_NUMBER

    if generic := BY_NUMBER.get((attr["type"], attr["config"])):
        return generic.name
    if attr["type"] == abi.PERF_TYPE_RAW:
        return f"raw {attr['config']:#x}"
    if attr["type"] == abi.PERF_TYPE_TRACEPOINT:
        return f"tracepoint {attr['config']}"
    return f"type {attr['type']}, config {attr['config']:#x}"


def _modifiers(attr: Mapping[str, int]) -> str:
    """The modifiers that perf shows for these attributes, such as ":u"."""

    def included(**letters: str) -> str:
        return "".join(letter for what, letter in letters.items() if not attr[f"exclude_{what}"])

    levels = included(kernel="k", user="u", hv="h")
    letters = ("" if levels == "kuh" else levels) + "p" * attr["precise_ip"]
    if attr["exclude_host"] or attr["exclude_guest"] == bool(letters):
        letters += included(host="H", guest="G")
    return letters and f":{letters}"
