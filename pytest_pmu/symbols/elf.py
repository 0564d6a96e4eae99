"""One ELF file: its build id, segments and functions.

These tables are unpacked here: pyelftools, which reads the DWARF, would take longer over them than
everything else in `capture top` together.
"""

import stat
import struct
from bisect import bisect_left, bisect_right
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from pytest_pmu.unpatched import open, os

if TYPE_CHECKING:
    from pytest_pmu.symbols.lines import LineTable

_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC
_GLOBAL, _WEAK = 1, 2
_GNU_BUILD_ID = 3
_PT_LOAD, _SHT_NOTE, _SHT_NOBITS, _EM_ARM = 1, 7, 8, 40
_value = itemgetter(3)


class _Section(NamedTuple):
    name: int
    type: int
    offset: int
    size: int
    link: int


class Function(NamedTuple):
    name: str
    address: int
    end: int


def load(path: str) -> "Elf | None":
    """The ELF file at a path, or None if there is none. It is parsed again only if it changes."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):  # opening a device or a pipe could block, or worse
        return None
    return _load(path, status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=128)
def _load(path: str, inode: int, size: int, modified: int) -> "Elf | None":
    try:
        return Elf(path, inode)
    except (OSError, ValueError, IndexError, struct.error):
        return None


def build_id_in(notes: bytes, order: str) -> bytes:
    position = 0
    while position + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from(order + "III", notes, position)
        start = position + 12 + (name_size + 3 & ~3)
        if kind == _GNU_BUILD_ID and notes[position + 12 : start] == b"GNU\0":
            return notes[start : start + size]
        position = start + (size + 3 & ~3)
    return b""


class Elf:
    """A parsed ELF file. It holds no descriptor, and opens the file again for each part that it reads."""

    def __init__(self, path: str, inode: int) -> None:
        self.path = path
        self.inode = inode
        head = self._read(0, 64)
        if not head.startswith(b"\x7fELF"):
            raise ValueError("not an ELF file")
        self._wide, self._order = head[4] == 2, "<" if head[5] == 1 else ">"
        layout = self._order + ("18xH12xQQ8xH2xHH" if self._wide else "18xH8xII8xH2xHH")
        machine, segments_at, sections_at, segments, sections, names = struct.unpack_from(layout, head)
        self._thumb = machine == _EM_ARM
        self._segments = [
            (offset, size, address)
            for kind, offset, address, size in self._table("I4xQQ8xQ16x", "III4xI12x", segments_at, segments)
            if kind == _PT_LOAD
        ]
        rows = self._table("II16xQQI20x", "II8xIII12x", sections_at, sections)
        self._headers = [_Section(*row) for row in rows]
        strings = self._data(self._headers[names]) if sections else b""
        self._sections = {_string(strings, s.name): s for s in self._headers if s.type != _SHT_NOBITS}
        notes = (self._data(section) for section in self._headers if section.type == _SHT_NOTE)
        self.build_id = next(filter(None, (build_id_in(note, self._order) for note in notes)), b"")
        self._found: dict[int, Function] = {}

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with open(self.path, "rb") as stream:
                whole = stream.seek(0, os.SEEK_END)
                stream.seek(min(offset, whole))
                return stream.read(min(size, whole))
        except OSError:
            return b""

    def _data(self, section: _Section) -> bytes:
        return self._read(section.offset, section.size)

    def _table(self, wide: str, narrow: str, offset: int, count: int) -> list[tuple[int, ...]]:
        layout = struct.Struct(self._order + (wide if self._wide else narrow))
        data = self._read(offset, count * layout.size)
        return list(layout.iter_unpack(data[: len(data) - len(data) % layout.size]))

    def code_and_data(self) -> list[bytes]:
        """The sections' contents, without debugging information, notes and the full table of symbols."""
        skipped = (".debug", ".zdebug", ".gnu_debug", ".note", ".symtab", ".strtab", ".shstrtab")
        kept = [self._data(each) for name, each in self._sections.items() if not name.startswith(skipped)]
        return kept if ".text" in self._sections else [self._read(0, 2**62)]

    def section_size(self, name: str) -> int:
        return self._sections[name].size if name in self._sections else 0

    @property
    def debug_link(self) -> tuple[str, int] | None:
        """The name of the separate debug file, and its CRC-32."""
        data = self._data(self._sections[".gnu_debuglink"]) if ".gnu_debuglink" in self._sections else b""
        if len(data) < 8:
            return None
        return os.fsdecode(data.partition(b"\0")[0]), struct.unpack(self._order + "I", data[-4:])[0]

    def address_of(self, offset: int) -> int | None:
        """The address that the file's symbols use for a byte of it, wherever it was loaded."""
        for start, size, address in self._segments:
            if start <= offset < start + size:
                return address + offset - start
        return None

    def function_at(self, address: int) -> Function | None:
        """The function that contains an address. None in a stripped one, rather than the one before it."""
        rows, strings = self._functions
        index = bisect_right(rows, address, key=_value)
        if index == 0:
            return None
        start = _value(rows[index - 1])
        if start not in self._found:
            aliases = rows[bisect_left(rows, start, key=_value) : index]
            named = [(_string(strings, name), info >> 4, size) for name, info, _, _, size in aliases]
            name, _, size = max(named, key=_preference)
            end = min([start + size, *map(_value, rows[index : index + 1])])
            self._found[start] = Function(name, start, end)
        return self._found[start] if address < self._found[start].end else None

    @cached_property
    def _functions(self) -> tuple[list[tuple[int, ...]], bytes]:
        """Rows of name, info, section, value and size, in the order of their values; and the names."""
        table = self._sections.get(".symtab") or self._sections.get(".dynsym")
        if table is None or table.link >= len(self._headers):
            return [], b""
        rows = self._table("IBxHQQ", "IIIBxH", table.offset, table.size // (24 if self._wide else 16))
        if not self._wide:
            mask = ~1 if self._thumb else ~0
            rows = [(name, info, section, value & mask, size) for name, value, size, info, section in rows]
        rows = [row for row in rows if row[1] & 15 in _FUNCTION_TYPES and row[2] and row[4]]
        return sorted(rows, key=_value), self._data(self._headers[table.link])

    @cached_property
    def lines(self) -> "LineTable":
        from pytest_pmu.symbols.lines import LineTable

        return LineTable(self.path)


def _string(strings: bytes, start: int) -> str:
    return strings[start : strings.find(b"\0", start)].decode("utf-8", "replace")


def _preference(alias: tuple[str, int, int]) -> tuple[bool, bool, int, int]:
    """A sort key for the names of one function. The greatest is the name that perf shows."""
    name, binding, _ = alias
    return binding != _WEAK, binding == _GLOBAL, len(name.lstrip("_")) - len(name), len(name)
