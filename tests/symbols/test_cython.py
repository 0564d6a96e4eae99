import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS, culprits
from pytest_pmu.profiles.frames import native_frame
from pytest_pmu.symbols.cython import python_name
from tests.native.tool.running import run_script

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


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A project with the generated C beside the source, and in a build folder."""
    root = tmp_path_factory.mktemp("cython")
    (root / "my_pkg").mkdir()
    (root / "build").mkdir()
    (root / "my_pkg" / "__init__.py").touch()
    (root / "my_pkg" / "_fast_c.pyx").write_text(SOURCE)
    options = ("-3", "-X", "auto_pickle=False")
    subprocess.run([sys.executable, "-m", "cython", *options, "my_pkg/_fast_c.pyx"], cwd=root, check=True)
    shutil.copy(root / "my_pkg" / "_fast_c.c", root / "build")
    return root


def test_what_cython_generates_gets_its_python_name(root):
    symbols = re.findall(r"\b(__pyx_(?:pw|pf|gb|f)_\w+)\(", (root / "my_pkg" / "_fast_c.c").read_text())
    found = {python_name(symbol, "_fast_c.cpython-311-x86_64-linux-gnu.so") for symbol in symbols}
    # A generator's body has no other name, and nothing tells these first functions from top-level ones.
    assert found - {"generator", "reader_first", "outer_inner"} == NAMES


@pytest.mark.parametrize("c_file", ["my_pkg/_fast_c.c", "build/_fast_c.c"])
def test_each_function_is_at_its_line_of_the_pyx_file(root, c_file):
    generated = (root / c_file).read_text().splitlines()
    pattern = re.compile(r"static .*?\b(__pyx_(?:pw|pf|gb|f)_\w+)\(")
    starts = {found[1]: number for number, text in enumerate(generated, 1) if (found := pattern.match(text))}
    assert len(starts) > len(NAMES)
    for symbol, start in starts.items():
        name = python_name(symbol, "_fast_c.so").replace(".__get__", "").replace("generator", "numbers")
        # The first and the last line stand for code that is inlined from Cython's helpers.
        for line in (start, 1, len(generated)):
            frame = native_frame(f"{symbol}.isra.0", "/elsewhere/_fast_c.so", str(root / c_file), line, root)
            assert (frame.file, frame.own) == ("my_pkg/_fast_c.pyx", True)
            text = SOURCE.splitlines()[frame.line - 1]
            assert re.split(r"\.|^reader_|^outer_", name)[-1] in text or "@property" in text, symbol


def test_a_line_within_a_function_has_its_own_pyx_line(root):
    generated = (root / "my_pkg/_fast_c.c").read_text().splitlines()
    line = next(number for number, text in enumerate(generated, 1) if "yield 1  " in text)
    symbol = re.search(r"__pyx_gb_\w+", "\n".join(generated))[0]
    frame = native_frame(symbol, "_fast_c.so", str(root / "my_pkg/_fast_c.c"), line + 5, root)
    assert SOURCE.splitlines()[frame.line - 1] == "    yield 1"


def test_without_the_generated_file_the_c_line_stays(root):
    frame = native_frame("__pyx_pw_4gone_1f", str(root / "gone.so"), str(root / "gone.c"), 2648, root)
    assert (frame.file, frame.line) == ("gone.c", 2648)


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_the_costly_function_of_an_optimised_module_is_at_its_pyx_line(tmp_path):
    (tmp_path / "k.pyx").write_text("def steady(): pass\n\ndef total(n):\n    while n: n -= 1")
    subprocess.run([sys.executable, "-m", "cython", "-3", "k.pyx"], cwd=tmp_path, check=True)
    flags = ("-O2", "-g", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}")
    subprocess.run(["cc", *flags, "-o", "k.so", "k.c"], cwd=tmp_path, check=True)
    script = "import k\ncount('few', lambda: k.total(100))\ncount('many', lambda: k.total(5000))"
    counted = run_script(tmp_path, script)
    found = culprits(*([counted.profile(case, NATIVE_INSTRUCTIONS)] for case in ("few", "many")))
    assert ("total", "k.so", "k.pyx", 3) in [each.frame[:4] for each in found]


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
