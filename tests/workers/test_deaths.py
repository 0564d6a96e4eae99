"""A test that kills its measuring process fails with the cause, even if pytest's capture held it."""

import sys

import pytest

from tests.support.backends import PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

TESTS = """
    import ctypes, mmap, os, pytest
    pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

    def test_aborts():
        os.write(2, b"heap " + b"corrupted")
        os.abort()

    def test_exits():
        print("last", "words", flush=True)
        os._exit(1)

    def test_maps():
        pages = mmap.mmap(-1, 32_000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        start, protect = ctypes.addressof(ctypes.c_char.from_buffer(pages)), ctypes.CDLL(None).mprotect
        for page in range(0, 32_000, 2):
            protect(ctypes.c_void_p(start + page * mmap.PAGESIZE), mmap.PAGESIZE, mmap.PROT_READ)
"""


@pytest.mark.parametrize("capture", ["fd", "sys", "no"])
def test_what_it_wrote_last_is_shown(project, capture):
    project.write("test_it.py", TESTS)
    result = project.pytest("--pmu-record=a.pmu", f"--capture={capture}", "-k", "not maps", *PYTHON.options)
    result.expect(1, failed=2).says("SIGABRT", "heap corrupted", "in test_aborts", "status 1")
    assert capture == "sys" or "last words" in result.out
    assert "algrind" not in result.out


@pytest.mark.needs("valgrind", "cc")
@pytest.mark.slow
def test_valgrinds_reason_for_giving_up_comes_with_a_remedy(project):
    project.write("test_it.py", TESTS)
    result = project.pytest("--pmu-backend=valgrind", "-k", "maps").expect(1, failed=1)
    result.says("VG_N_SEGMENTS is too low", "keep fewer at once")
