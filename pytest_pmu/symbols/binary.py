"""Finds the function and line at an offset in a binary, using its separate debug file if it has one."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_pmu.symbols import elf
from pytest_pmu.symbols.demangle import demangled
from pytest_pmu.unpatched import open, os

DEBUG_ROOT = "/usr/lib/debug"


class Symbol(NamedTuple):
    function: str
    file: str = ""
    line: int = 0


def same_build(recorded: bytes, actual: bytes) -> bool:
    """Whether two build ids match. perf keeps 20 bytes of one, and older versions pad a shorter one."""
    return recorded.ljust(20, b"\0")[:20] == actual.ljust(20, b"\0")[:20]


def cached_copy(build_id: bytes) -> elf.Elf | None:
    """The copy that `perf record` keeps of each binary that it has sampled."""
    for digits in (build_id.hex(), build_id[:16].hex()):
        copy = elf.load(os.path.expanduser(f"~/.debug/.build-id/{digits[:2]}/{digits[2:]}/elf"))
        if copy and same_build(build_id, copy.build_id):
            return copy
    return None


class Binary:
    def __init__(self, file: elf.Elf) -> None:
        self.file = file

    @cached_property
    def line_table_size(self) -> int:
        return self._debug_file.section_size(".debug_line")

    def symbol_at(self, offset: int, *, with_line: bool) -> tuple[Symbol | None, int]:
        """The symbol at a file offset, and for how many bytes from there on it stays the same."""
        address = self.file.address_of(offset)
        if address is None:
            return None, 1
        function = self._debug_file.function_at(address) or self.file.function_at(address)
        if function is None:
            return None, 1
        if with_line and self.line_table_size:
            file, line = self._debug_file.lines.locate(address, function.address)
            return Symbol(demangled(function.name), file, line), 1
        return Symbol(demangled(function.name)), function.end - address

    @cached_property
    def _debug_file(self) -> elf.Elf:
        return self.file if self.file.section_size(".debug_line") else next(self._debug_files(), self.file)

    def _debug_files(self) -> Iterator[elf.Elf]:
        build_id = self.file.build_id
        digits = build_id.hex()
        found = elf.load(f"{DEBUG_ROOT}/.build-id/{digits[:2]}/{digits[2:]}.debug") if build_id else None
        if found and found.build_id == build_id:
            yield found
        if link := self.file.debug_link:
            name, checksum = link
            folder = os.path.dirname(self.file.path)
            for place in (folder, f"{folder}/.debug", DEBUG_ROOT + folder):
                found = elf.load(f"{place}/{name}")
                if found and (found.build_id == build_id if build_id else _crc32(found.path) == checksum):
                    yield found


def _crc32(path: str) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
