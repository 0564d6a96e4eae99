import py_compile
from importlib.util import cache_from_source
from pathlib import Path

from pytest_pmu.against.bytecode import match_bytecode


def test_a_file_is_compiled_exactly_when_todays_is(tmp_path):
    today, other = tmp_path / "today.py", tmp_path / "other.py"
    today.write_text("x = 1")
    other.write_text("x = 2")

    def is_compiled():
        match_bytecode(today, other)
        return Path(cache_from_source(other)).exists()

    assert not is_compiled()
    py_compile.compile(today, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    assert is_compiled()
    today.write_text("x = 'edited'")
    assert not is_compiled()
