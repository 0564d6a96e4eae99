import re
import subprocess
import sys

import pytest

from pytest_pmu.symbols.cython import python_name

SOURCE = """
def load_all(): pass
def load_some(): pass
def _private2(): pass
def numbers():
    yield 1
def outer():
    def inner(): pass
cdef int write_char(int x): return x
cpdef int both_ways(int x): return write_char(x)

cdef class _Quoter:
    def __init__(self): pass
    def __call__(self): self.do_it()
    cdef do_it(self): pass
    @property
    def name(self): return 1

class reader:
    def first(self): pass
    def read_line(self): pass
"""
NAMES = {
    *("load_all", "load_some", "_private2", "numbers", "outer", "outer.inner", "write_char", "both_ways"),
    *("_Quoter.__init__", "_Quoter.__call__", "_Quoter.do_it", "_Quoter.name.__get__"),
    *("reader.first", "reader.read_line"),
}


def test_what_cython_generates_gets_its_python_name(tmp_path):
    (tmp_path / "my_pkg").mkdir()
    (tmp_path / "my_pkg" / "__init__.py").touch()
    (tmp_path / "my_pkg" / "_fast_c.pyx").write_text(SOURCE)
    options = ("-3", "-X", "auto_pickle=False")
    subprocess.run([sys.executable, "-m", "cython", *options, "my_pkg/_fast_c.pyx"], cwd=tmp_path, check=True)
    symbols = re.findall(r"\b(__pyx_(?:pw|pf|gb|f)_\w+)\(", (tmp_path / "my_pkg" / "_fast_c.c").read_text())
    found = {python_name(symbol, "_fast_c.cpython-311-x86_64-linux-gnu.so") for symbol in symbols}
    # A generator's body has no other name, and nothing tells these first functions from top-level ones.
    assert found - {"generator", "reader_first", "outer_inner"} == NAMES


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__pyx_f_4fast_add.isra.0", "add"),
        ("__pyx_fuse_0_1__pyx_pw_4fast_3add", "add"),
        ("__Pyx_PyObject_Call", "__Pyx_PyObject_Call"),
        ("main", "main"),
    ],
)
def test_variants_and_other_symbols(symbol, name):
    assert python_name(symbol, "fast.so") == name
