"""A C library, through ctypes. An extension module is tested in the same way.

Instructions come from the CPU's counters where there are some, and from valgrind elsewhere.
"""

import ctypes
import subprocess
import zlib
from pathlib import Path

import pytest

DATA = bytes(range(256)) * 1000


@pytest.fixture(scope="session")
def checksum(tmp_path_factory):
    source = Path(__file__).with_name("checksum.c")
    library = tmp_path_factory.mktemp("build") / "libchecksum.so"
    # With -g, a regression is reported with its file and line.
    subprocess.run(["cc", "-O2", "-g", "-shared", "-fPIC", "-o", library, source], check=True)
    function = ctypes.CDLL(str(library)).checksum
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint32
    return function


@pytest.mark.pmu("instructions < 10M", tolerance="1%")
def test_checksum(pmu, checksum):
    assert pmu(checksum, DATA, len(DATA)) == zlib.adler32(DATA)
    assert pmu.counts["instructions"] / len(DATA) < 40
