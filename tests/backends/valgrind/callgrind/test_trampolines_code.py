"""The machine code that ships is what its assembly source gives."""

import platform
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from pytest_pmu.backends.valgrind.callgrind import trampolines_code as code

pytestmark = [
    pytest.mark.needs("binutils"),
    pytest.mark.skipif(
        (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 Linux"
    ),
]


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    path = tmp_path_factory.mktemp("assembled") / "code.o"
    subprocess.run(["as", "--64", "-o", path, Path(code.__file__).with_suffix(".s")], check=True)
    with path.open("rb") as file:
        yield ELFFile(file)


def template(elf, name):
    """A section in hexadecimal, with `{symbol}` in place of each address that is to be filled in."""
    digits = [f"{byte:02x}" for byte in elf.get_section_by_name(name).data()]
    relocations = elf.get_section_by_name(f".rela{name}")
    for each in relocations.iter_relocations() if relocations else ():
        symbol = elf.get_section_by_name(".symtab").get_symbol(each["r_info_sym"]).name
        digits[each["r_offset"] : each["r_offset"] + 8] = [f"{{{symbol}}}", *[""] * 7]
    return "".join(digits)


def test_the_bytes_agree(assembled):
    shipped = {name: getattr(code, name) for name in ("HOOK", "FIND", "ALLOCATOR", "PEEK", "JUMP")}
    shipped["STUB"] = code.STUB.hex()
    built = {
        each.name: template(assembled, each.name) for each in assembled.iter_sections() if each.name.isupper()
    }
    assert shipped == built, "\n".join(f"{name} = {text}" for name, text in built.items())


def test_the_layouts_agree(assembled):
    symbols = {
        each.name: each["st_value"] for each in assembled.get_section_by_name(".symtab").iter_symbols()
    }
    symbols["FIND"] = symbols["FIND_CHILD"]  # a section has the shorter name
    for name, _ in code.State._fields_:
        assert symbols[name.upper()] == getattr(code.State, name).offset, name
    for name in ("PITCH", "ALLOCATION", "LOOKUP", "OVERFLOW", "PEEKED_WORDS"):
        assert symbols[name] == getattr(code, name), name
    record = code.RECORD.pack(1, 2, 3)
    assert [record[symbols[name]] for name in ("CODE", "CALLER", "CALLED")] == [1, 2, 3]
    assert len(record) == code.PITCH
