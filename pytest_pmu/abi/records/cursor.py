"""Reading fields one after another, never past the end."""

import struct
from typing import Any

from pytest_pmu.abi.records.types import MalformedRecord


class Cursor:
    """A position in some bytes. `order` is the byte order: "<" or ">"."""

    __slots__ = ("data", "order", "position")

    def __init__(self, data: bytes, order: str, position: int = 0) -> None:
        self.data = data
        self.order = order
        self.position = position

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise MalformedRecord(f"a field of {size:,} bytes starts where only {self.left:,} are left")
        self.position += size
        return self.data[self.position - size : self.position]

    def fields(self, codes: str) -> tuple[Any, ...]:
        layout = self.order + codes
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def word(self) -> int:
        return self.words(1)[0]

    def words(self, count: int) -> tuple[int, ...]:
        data = self.take(8 * count)
        return struct.unpack(f"{self.order}{count}Q", data)

    def string(self) -> str:
        """Text that ends with a NUL."""
        end = self.data.find(b"\0", self.position)
        if end < 0:
            raise MalformedRecord("a name has no end")
        return text_of(self.take(end + 1 - self.position))


def text_of(data: bytes) -> str:
    """Up to the first NUL. File names need not be UTF-8, and survive a round trip all the same."""
    return data.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def padded_text(text: str, alignment: int = 8) -> bytes:
    data = text.encode("utf-8", "surrogateescape")
    return data + bytes(alignment - len(data) % alignment)
