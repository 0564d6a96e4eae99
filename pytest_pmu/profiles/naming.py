"""Names the sampled addresses of a capture, from this machine's binaries if they are the sampled ones."""

import sys
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from pytest_pmu.abi.records.types import Mmap
from pytest_pmu.perfdata.header import Header
from pytest_pmu.perfdata.samples import Place
from pytest_pmu.perfdata.spaces import Mapping
from pytest_pmu.profiles.frames import is_interpreter, native_frame, python_frame
from pytest_pmu.stacks import Frame, Note
from pytest_pmu.symbols import elf
from pytest_pmu.symbols.binary import Binary, Symbol, cached_copy, same_build
from pytest_pmu.symbols.jit import JitMap
from pytest_pmu.symbols.kernel import KernelSymbols, running_build_id
from pytest_pmu.unpatched import os

UNKNOWN = "[unknown]"
KERNEL = "[kernel.kallsyms]"

Lines = Literal["none", "quick", "all"]
"""Lines take time. "quick" finds those of own binaries and of small libraries."""

_UNMAPPED = {False: Frame(UNKNOWN, UNKNOWN), True: Frame(UNKNOWN, KERNEL)}
_GENERATED = "[jit]"
_MAX_CACHED = 100_000
_ANONYMOUS = ("//anon", "[anon", "[heap]", "/dev/zero", "/memfd:")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
# pyelftools decodes about this much of a line table in a second.
_QUICK_LINE_TABLE = 256 << 10


class Namer:
    def __init__(self, root: Path | None, lines: Lines) -> None:
        self._root = root
        self._lines = lines
        self._binaries: dict[tuple[str, bytes, int], tuple[Binary | None, bool]] = {}
        self._frames: dict[tuple[int, int, int], tuple[Frame, int]] = {}
        self._named: dict[tuple[Symbol | None, str], Frame] = {}
        self._jit_map = cache(JitMap)
        self._kernel_shift: dict[int, int | None] = {}
        self.build_ids: dict[str, bytes] = {}
        """Of the files that names were taken from."""
        self.notes: list[Note] = []

    def frame(self, place: Place, header: Header) -> Frame:
        """The frame at a sampled place. A function and line always gives the same object."""
        return self._located(place, header)[0]

    def extent(self, place: Place, header: Header) -> int:
        """For how many bytes from a place on the frame stays the same, at least."""
        return self._located(place, header)[1]

    def _located(self, place: Place, header: Header) -> tuple[Frame, int]:
        if place.mapping is None:
            return _UNMAPPED[place.kernel], 1
        key = (place.mapping.number, place.pid, place.address)
        if key not in self._frames:
            if len(self._frames) > _MAX_CACHED:
                self._frames.clear()
            self._frames[key] = self._look_up(place, place.mapping, header)
        return self._frames[key]

    def _look_up(self, place: Place, mapping: Mapping, header: Header) -> tuple[Frame, int]:
        record, path, extent = mapping.record, mapping.record.filename, 1
        if place.kernel:
            symbol = self._in_kernel(place.address, mapping, header)
            path = KERNEL if path.startswith("[kernel") else path
        elif path.startswith(_ANONYMOUS):
            symbol = self._jit_map(place.pid).symbol_at(place.address) if _recorded_here(header) else None
            path = _GENERATED
        else:
            binary, with_line = self._binary(record, header)
            offset = place.address - record.start + record.offset
            symbol, extent = binary.symbol_at(offset, with_line=with_line) if binary else (None, 1)
        if (frame := self._named.get((symbol, path))) is None:
            frame = self._named[symbol, path] = self._new_frame(symbol or Symbol(UNKNOWN), path or UNKNOWN)
        return frame, min(extent, mapping.end - place.address)

    def _new_frame(self, symbol: Symbol, path: str) -> Frame:
        if path == _GENERATED and symbol.file:
            return python_frame(*symbol, self._root)
        return native_frame(symbol.function, path, symbol.file, symbol.line, self._root)

    def _binary(self, record: Mmap, header: Header) -> tuple[Binary | None, bool]:
        key = (record.filename, record.build_id, record.inode)
        if key not in self._binaries:
            file = self._sampled_file(record, header) if record.filename.startswith("/") else None
            binary = Binary(file) if file else None
            self._binaries[key] = binary, binary is not None and self._wants_lines(record.filename, binary)
            if file and file.build_id:
                self.build_ids[record.filename] = file.build_id
        return self._binaries[key]

    def _sampled_file(self, record: Mmap, header: Header) -> elf.Elf | None:
        path = record.filename
        build_id = record.build_id or header.build_ids.get(path, b"")
        file = elf.load(path)
        if any(build_id):
            if file and same_build(build_id, file.build_id):
                return file
            if copy := cached_copy(build_id):
                return copy
            change = f"its build id was {build_id.hex()}"
        elif record.inode:
            # An overlay file system puts the layer's number in the upper bits.
            if file and (file.inode - record.inode) % 2**32 == 0:
                return file
            change = "the capture has no build id for it, and it is another inode"
        elif _recorded_here(header):
            return file
        else:
            change = "the capture has no build id for it, and is from another machine"
        if file:
            text = f"{path} has changed since the capture ({change}), so its functions are not named"
            self.notes.append(Note("file-changed", text))
        return None

    def _wants_lines(self, path: str, binary: Binary) -> bool:
        if self._lines != "quick":
            return self._lines == "all"
        if native_frame("", path, "", 0, self._root).own:
            return True
        with_python = is_interpreter(os.path.basename(path)) or "/lib-dynload/" in path
        if with_python or (path.startswith(_SYSTEM_FOLDERS) and "-packages/" not in path):
            return False
        return binary.line_table_size <= _QUICK_LINE_TABLE

    @cached_property
    def _kernel(self) -> KernelSymbols:
        return KernelSymbols()

    def _in_kernel(self, address: int, mapping: Mapping, header: Header) -> Symbol | None:
        if mapping.number not in self._kernel_shift:
            self._kernel_shift[mapping.number] = self._shift_of(mapping.record, header)
        shift = self._kernel_shift[mapping.number]
        name = None if shift is None else self._kernel.function_at(address + shift)
        return Symbol(name) if name else None

    def _shift_of(self, record: Mmap, header: Header) -> int | None:
        """How far the kernel's addresses have moved since the capture. None if it is another kernel."""
        if sys.platform != "linux" or not record.filename.startswith(KERNEL):
            return None
        recorded, running = record.build_id or header.build_ids.get(KERNEL), running_build_id()
        if not (same_build(recorded, running) if recorded and running else _recorded_here(header)):
            return None
        # The mapping is named after a symbol, whose address is its offset.
        anchor = self._kernel.address_of(record.filename.removeprefix(KERNEL))
        if not anchor or not record.offset:
            return None
        self.build_ids.update({KERNEL: running} if running else {})
        return anchor - record.offset


def _recorded_here(header: Header) -> bool:
    recorded = header.facts.get("host"), header.facts.get("kernel")
    return sys.platform == "linux" and recorded == (os.uname().nodename, os.uname().release)
