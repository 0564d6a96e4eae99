import os
import platform
import subprocess

import pytest

from pytest_pmu.symbols import binary as binaries
from pytest_pmu.symbols import elf
from pytest_pmu.symbols.binary import Binary, Symbol
from tests.symbols.compiling import compile_c, file_offset

pytestmark = pytest.mark.needs("cc")


def symbol_at(path, offset):
    return Binary(elf.load(str(path))).symbol_at(offset, with_line=True)[0]


def run(*argv):
    subprocess.run([str(word) for word in argv], check=True)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("libwork.so", ["-gdwarf-4"]),
        ("libwork.so", ["-gdwarf-5", "-gz", "-ffunction-sections"]),
        ("pie", ["-pie", "-fPIE"]),
        ("fixed", ["-no-pie"]),
    ],
)
def test_function_file_and_line(tmp_path, name, flags):
    path = compile_c(tmp_path, *flags, name=name)
    assert symbol_at(path, file_offset(path, "light")) in [
        Symbol("light", str(tmp_path / "work.c"), line) for line in (7, 8)
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for i386")
def test_a_32_bit_library(tmp_path):
    path = compile_c(tmp_path, "-m32", "-nostdlib")
    assert symbol_at(path, file_offset(path, "heavy"))[:2] == ("heavy", str(tmp_path / "work.c"))


def test_debug_information_without_an_index_of_ranges(tmp_path):
    path = compile_c(tmp_path)
    run("objcopy", "--remove-section=.debug_aranges", path)
    assert symbol_at(path, file_offset(path, "heavy")).line in (3, 4)


def test_a_stripped_function_does_not_pass_for_its_neighbour(tmp_path):
    path = compile_c(tmp_path, source="int shown(int x) { return x; }\n" + HIDDEN)
    offsets = {name: file_offset(path, name) for name in ("shown", "hidden")}
    run("strip", path)
    assert symbol_at(path, offsets["shown"]) == Symbol("shown")
    assert symbol_at(path, offsets["hidden"]) is None


HIDDEN = '__attribute__((visibility("hidden"))) int hidden(int x) { return x * 7; }\n'


@pytest.mark.parametrize("found_by", ["build id", "debuglink", "checksum"])
def test_a_separate_debug_file_is_used_only_if_it_is_this_builds(tmp_path, monkeypatch, found_by):
    monkeypatch.setattr(binaries, "DEBUG_ROOT", str(tmp_path / "debug"))
    flags = ["-Wl,--build-id=none"] if found_by == "checksum" else []
    path, other = compile_c(tmp_path, *flags), compile_c(tmp_path, "-O0", *flags, name="other.so")
    offset, digits = file_offset(path, "heavy"), elf.load(str(path)).build_id.hex()
    by_id = found_by == "build id"
    debug = tmp_path / (f"debug/.build-id/{digits[:2]}/{digits[2:]}.debug" if by_id else ".debug/work.dbg")
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", *([] if by_id else [f"--add-gnu-debuglink={debug}"]), path)
    assert symbol_at(path, offset)[:2] == ("heavy", str(tmp_path / "work.c"))
    run("objcopy", "--only-keep-debug", other, debug)
    assert symbol_at(path, offset) is None


@pytest.mark.needs("c++")
def test_cpp_names_are_demangled(tmp_path):
    source = "namespace text { int parse(const char *s) { return *s; } }"
    path = compile_c(tmp_path, source=source, file="a.cpp", compiler="c++")
    assert symbol_at(path, file_offset(path, "_ZN4text5parseEPKc")).function == "text::parse(char const*)"


def test_a_file_is_parsed_once_until_it_changes(tmp_path):
    path = str(compile_c(tmp_path))
    first = elf.load(path)
    assert elf.load(path) is first
    compile_c(tmp_path, "-O0")
    assert elf.load(path).build_id != first.build_id


def test_what_is_no_binary_is_neither_waited_for_nor_an_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "cut").write_bytes(compile_c(tmp_path).read_bytes()[:2000])
    for name in ("pipe", "cut", "work.c", "missing", ".", "nul\0"):
        assert elf.load(f"{tmp_path}/{name}") is None
