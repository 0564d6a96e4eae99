"""The address of a native function in a running process, for `calls(…)`."""

import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_pmu.abi.records.types import Mmap
from pytest_pmu.counters.mappings import executable_mappings
from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import open, os

_SYMBOL = struct.Struct("<IBBHQQ")
_STT_FUNC, _STT_GNU_IFUNC = 2, 10
_SHT_SYMBOLS = ("SHT_DYNSYM", "SHT_SYMTAB")


class _Definition(NamedTuple):
    offset: int
    """In the file."""
    exported: bool
    indirect: bool
    """An IFUNC: this is only the code that picks an implementation when the library is loaded."""


class _Candidate(NamedTuple):
    address: int
    path: str
    exported: bool


def address_of(symbol: str, pid: int | None) -> int:
    """`symbol` is NAME or LIBRARY:NAME. Raises if in doubt, since a wrong address would count 0."""
    library, _, name = symbol.rpartition(":")
    code = [each for each in executable_mappings(pid) if each.filename.startswith("/")]
    paths = list(dict.fromkeys(each.filename for each in code if _is_library(each.filename, library)))
    if not paths:
        raise PmuError(
            f"no library called {library} is loaded. Load it before the measured code, in a fixture"
        )
    candidates = [candidate for path in paths for candidate in _candidates(path, name, code, pid)]
    if not candidates:
        raise PmuError(
            f"there is no function {name} in {library or 'any loaded library'}. Load its library before the "
            "measured code, and build it so that the function is neither inlined nor stripped"
        )
    candidates = [candidate for candidate in candidates if candidate.exported] or candidates
    addresses = {candidate.address for candidate in candidates}
    if len(addresses) == 1:
        return addresses.pop()
    # Several libraries export it, and the dynamic linker's choice gets the calls.
    if pid is None and not library and (chosen := _look_up(None, name)) in addresses:
        return chosen
    libraries = list(dict.fromkeys(os.path.basename(candidate.path) for candidate in candidates))
    if len(libraries) == 1:
        raise PmuError(
            f"{libraries[0]} has {len(addresses)} functions called {name}. Give one a name of its own"
        )
    raise PmuError(
        f"{name} is in {' and '.join(libraries[:4])}. Choose one, as in calls({libraries[0]}:{name})"
    )


def _is_library(path: str, library: str) -> bool:
    """`libfoo`, `libfoo.so` and `libfoo.so.1` all name libfoo.so.1.2, and `_foo` an extension module."""
    if "/" in library:
        return path == os.path.realpath(library)
    return not library or f"{os.path.basename(path)}.".startswith(f"{library}.")


def _candidates(path: str, name: str, code: list[Mmap], pid: int | None) -> Iterator[_Candidate]:
    mappings = [each for each in code if each.filename == path]
    file = path if pid is None else f"/proc/{pid}/root{path}"
    definitions = _definitions(file, mappings[0].inode, name)
    exported = [definition for definition in definitions if definition.exported]
    offsets = {definition.offset for definition in exported or definitions}
    if any(definition.indirect for definition in definitions) or (exported and len(offsets) > 1):
        # Only the dynamic linker knows which implementation, or which version, is the one in use.
        address = _look_up(path, name)
        here = [m for m in executable_mappings(None) if (m.filename, m.inode) == (path, mappings[0].inode)]
        offsets = {address - m.start + m.offset for m in here if 0 <= address - m.start < m.length}
        if not offsets:
            raise PmuError(
                f"{os.path.basename(path)} picks the code for {name} when it is loaded, and its choice "
                "cannot be found from here. Count a function that calls it"
            )
    for offset in offsets:
        for mapping in mappings:
            if 0 <= offset - mapping.offset < mapping.length:
                yield _Candidate(mapping.start + offset - mapping.offset, path, bool(exported))


def _look_up(path: str | None, name: str) -> int:
    """dlsym in a library that is already loaded, or in them all; 0 if it finds nothing."""
    try:
        return ctypes.cast(ctypes.CDLL(path, os.RTLD_NOLOAD)[name], ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        return 0


@functools.lru_cache(maxsize=4096)
def _definitions(file: str, inode: int, name: str) -> tuple[_Definition, ...]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with open(file, "rb") as stream:
            return tuple(_definitions_in(ELFFile(stream), name))  # type: ignore[no-untyped-call, unused-ignore]
    except (OSError, ELFError, struct.error):
        return ()


def _definitions_in(elf: Any, name: str) -> Iterator[_Definition]:
    if elf.elfclass != 64:
        return
    wanted = os.fsencode(name) + b"\0"
    for table in (section for kind in _SHT_SYMBOLS for section in elf.iter_sections(kind)):
        # pyelftools takes seconds to go through a large table, and one name is all that is needed.
        strings = table.stringtable.data()
        if wanted not in strings:
            continue
        for start, info, _, section, value, _ in _SYMBOL.iter_unpack(table.data()):
            if section and info & 0xF in (_STT_FUNC, _STT_GNU_IFUNC) and strings.startswith(wanted, start):
                for offset in elf.address_offsets(value):
                    yield _Definition(offset, table["sh_type"] == "SHT_DYNSYM", info & 0xF == _STT_GNU_IFUNC)
