"""Files and lines from DWARF, decoded one compilation unit at a time."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from typing import Any

from elftools.elf.elffile import ELFFile

from pytest_pmu.unpatched import open, os

_Row = tuple[str, int]
_NOWHERE: _Row = ("", 0)


class LineTable:
    """A binary's line numbers. Debug information that pyelftools cannot read gives none, and no error."""

    def __init__(self, path: str) -> None:
        self._dwarf: Any = None
        self._ranges: Any = None
        self._units: dict[int | None, tuple[list[int], list[_Row]]] = {}
        with suppress(Exception), open(path, "rb") as file:
            self._dwarf = ELFFile(file).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            self._ranges = self._dwarf.get_aranges()

    def locate(self, address: int, entry: int) -> tuple[str, int]:
        """The place of an address within the function that starts at `entry`.

        Code that was inlined from another file is given the function's first line, so that a function
        lies in one file.
        """
        addresses, rows = self._unit_at(entry)
        index = bisect_left(addresses, entry)
        while index < len(rows) and addresses[index] == entry and rows[index] is _NOWHERE:
            index += 1
        if index == len(rows) or addresses[index] != entry:
            index -= 1
        first = rows[index] if index >= 0 else _NOWHERE
        if first is _NOWHERE:
            return first
        here = rows[bisect_right(addresses, address) - 1]
        return here if here[0] == first[0] and here[1] else first

    def _unit_at(self, address: int) -> tuple[list[int], list[_Row]]:
        # Without an index of ranges, which clang leaves out, all the units are read as one.
        indexed = self._ranges is not None and self._ranges.entries
        offset = self._ranges.cu_offset_at_addr(address) if indexed else None
        if offset not in self._units:
            found: list[tuple[int, _Row]] = []
            with suppress(Exception):
                for unit in self._unindexed_units() if offset is None else [self._dwarf.get_CU_at(offset)]:
                    found += self._rows(unit)
            found.sort(key=lambda row: (row[0], row[1] is not _NOWHERE))
            self._units[offset] = [row[0] for row in found], [row[1] for row in found]
        return self._units[offset]

    def _unindexed_units(self) -> list[Any]:
        indexed = {entry.info_offset for entry in self._ranges.entries} if self._ranges else set()
        return [unit for unit in self._dwarf.iter_CUs() if unit.cu_offset not in indexed]

    def _rows(self, unit: Any) -> list[tuple[int, _Row]]:
        program = self._dwarf.line_program_for_CU(unit)
        if program is None:
            return []
        built_in = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        base = built_in.value if built_in and isinstance(built_in.value, bytes) else b""
        # Before DWARF 5, folders and files are counted from 1.
        first = 0 if program["version"] >= 5 else 1
        folders = [b""] * first + list(program["include_directory"])
        files = {
            number: os.path.normpath(os.fsdecode(os.path.join(base, folders[entry.dir_index], entry.name)))
            for number, entry in enumerate(program["file_entry"], first)
        }
        rows: list[tuple[int, _Row]] = []
        for state in (entry.state for entry in program.get_entries() if entry.state):
            while state.end_sequence and rows and rows[-1][0] == state.address:
                rows.pop()  # it covers no code, and would pass for the start of the next sequence
            place = _NOWHERE if state.end_sequence else (files.get(state.file, ""), state.line)
            rows.append((state.address, place))
        return rows
