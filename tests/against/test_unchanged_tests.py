import pytest

from pytest_pmu.against.unchanged_tests import defines, is_unchanged

FILE = '''
"""About the file."""
import pytest
from lib import old

SIZE = 10
DATA = [1]

@pytest.fixture(name="table")
def make_table():
    return helper()

def helper():
    return range(SIZE)

@pytest.fixture
def unused():
    return 1

class Base:
    WIDTH = 2

class TestAll(Base):
    def prepare(self):
        return 3

    @pytest.mark.pmu
    @pytest.mark.parametrize("n", [4, 5])
    def test_it(self, n, table):
        old(DATA, self.prepare())

    def test_other(self):
        return 6
'''
TEST = "test_file.py::TestAll::test_it[4]"


@pytest.mark.parametrize(
    ("before", "after", "unchanged"),
    [
        ("import old", "import new, old  # a comment", True),
        ("About the file", "About more", True),
        ("return 1", "return new()", True),
        ("return 6", "return new()", True),
        ("[4, 5]", "[4, 5, new]", True),
        ("mark.pmu", "mark.pmu(tolerance='5%')", True),
        ("SIZE = 10", "SIZE = 10\nOTHER = new(SIZE)", True),
        ("from lib", "from other", False),
        ("SIZE = 10", "SIZE = 1", False),
        ("DATA = [1]", "DATA = [1]\nDATA[0] = 2", False),
        ("DATA = [1]", "DATA = [1]\nfor n in 1, 2: DATA.append(n)", False),
        ("DATA = [1]", "DATA = [1]\nconfigure(fast=True)", False),
        ("DATA = [1]", "DATA = [1]\npytestmark = pytest.mark.usefixtures('unused')", False),
        ("fixture\n", "fixture(autouse=True)\n", False),
        ("WIDTH = 2", "WIDTH = 1", False),
        ("return 3", "return 0", False),
        ("def test_other", "def setup_method", False),
        ("[4, 5]", "[3, 4, 5]", False),
        ("mark.pmu", "mark.pmu(warmup=0)", False),
        ("old(DATA", "old(DATA[:0]", False),
        ("import pytest", "import (", False),
    ],
)
def test_what_counts_as_a_change(tmp_path, before, after, unchanged):
    old, new = tmp_path / "old.py", tmp_path / "new.py"
    assert before in FILE
    old.write_text(FILE)
    new.write_text(FILE.replace(before, after))
    assert is_unchanged(old, new, TEST) == unchanged


def test_which_tests_a_file_defines(tmp_path):
    (file := tmp_path / "test_file.py").write_text(FILE)
    assert defines(file, TEST)
    assert not defines(file, "test_file.py::test_it")
