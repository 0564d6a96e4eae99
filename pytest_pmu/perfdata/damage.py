"""What can be wrong with a capture, and the limits past which one is refused."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_pmu.errors import PmuError

MAX_SECTION_SIZE = 256 << 20
"""Of a header section, or of a record together with the payload that follows it."""
MAX_EVENTS = 65_536
MAX_MAPPINGS = 4_000_000
"""Mappings and forks, which unlike samples are all kept in memory."""
MAX_EXPANDED_SIZE = 64 << 30
MAX_EXPANSION = {"zstd": 4000, "gzip": 700}
"""Decompressed bytes for each compressed one, beyond FREE_EXPANSION. With stack dumps, zstd reaches 200."""
FREE_EXPANSION = 16 << 20


class CaptureError(PmuError):
    """A capture that cannot be read or written."""


class Damage(Exception):
    """A fault at an offset in a capture. `explained` adds the file's name."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = offset
        self.cause = cause


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn any `Damage` in the block into a CaptureError about the file called `name`."""
    try:
        yield
    except Damage as damage:
        raise CaptureError(
            f"{name} is damaged at offset {damage.offset} ({damage.offset:#x}): {damage.cause}. "
            "Copy it again as a binary file, or record it again."
        ) from None


def check_expansion(offset: int, method: str, compressed: int, expanded: int) -> None:
    most = MAX_EXPANSION[method]
    if expanded > min(MAX_EXPANDED_SIZE, FREE_EXPANSION + most * compressed):
        raise Damage(
            offset, f"it expands past the limit of {most:,} times its size, or {MAX_EXPANDED_SIZE >> 30} GiB"
        )


def check_section(offset: int, size: int, what: str) -> None:
    if size > MAX_SECTION_SIZE:
        raise Damage(offset, f"{what} claims {size:,} bytes, over the limit of {MAX_SECTION_SIZE >> 20} MiB")
