import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.sessions.selection import select

TESTS = [
    "a.py::test_parse",
    "a.py::test_parse_all",
    "a.py::test_sum[1]",
    "a.py::test_sum[x or (y]",
    "a.py::TestIndex::test_build",
    "sub/a.py::test_parse",
]


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        *((test, [number]) for number, test in enumerate(TESTS)),
        ("test_parse", [0, 1, 5]),
        ("PARSE and not (all or sub/)", [0]),
        ("sum or index and build", [2, 3, 4]),
        ("a.py::test_sum", [2, 3]),
        ("a.py::TestIndex", [4]),
        ("TestIndex::test_build", [4]),
        ("a.py::test_parse or a.py::test_sum[1]", [0, 2]),
        ("a.py::test_sum[1] or a.py::test_sum[2]", [2]),
        ("a.py::test_pars", []),
        ("a.py::test_sum[gone or parse or x]", []),
        ("", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_a_pattern_chooses(pattern, chosen):
    assert select(pattern, TESTS) == {TESTS[number] for number in chosen}


@pytest.mark.parametrize("pattern", ["a b", "a and", "(a", "a)", "not", "(" * 5000])
def test_a_bad_pattern_is_shown_with_a_caret(pattern):
    with pytest.raises(SpecError, match=r"\^"):
        select(pattern, TESTS)
