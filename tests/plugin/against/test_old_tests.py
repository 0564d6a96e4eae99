"""Tests that the revision has are compared, or fail the gate, though today's files need new code."""

import pytest

from tests.plugin.against.library import TEST, code

pytestmark = pytest.mark.needs("git")

ADDED = "\n        def added(): pass\n"
OLD = """
    import pytest
    from shelf import work

    pytestmark = pytest.mark.pmu
    TIMES = 1

    def test_old():
        work()

    @pytest.mark.parametrize("function", [work])
    def test_cases(function):
        function()

    class TestGroup:
        def test_method(self):
            work()

    def test_rewritten():
        for _ in range(TIMES):
            work()
"""
NEW_TEST = """
    def test_new():
        added()
"""


@pytest.mark.slow
def test_a_new_import_beside_a_slowdown(library):
    library.flat().write("tests/test_shelf.py", OLD)
    library.commit("More tests")
    library.write("shelf/__init__.py", code(1000) + ADDED)
    edited = OLD.replace("import work", "import added, work").replace("[work]", "[work, added]")
    library.write("tests/test_shelf.py", edited.replace("TIMES = 1", "TIMES = 0") + NEW_TEST)
    result = library.gate("--pmu-report=report.json").expect(1, failed=4, passed=2)
    slower = dict.fromkeys(("test_old", "test_cases[work]", "TestGroup::test_method"), "regressed")
    assert library.verdicts().items() >= (slower | {"test_cases[added]": "new", "test_new": "new"}).items()
    assert library.not_compared().keys() == {"test_rewritten"}
    result.says("it has changed since", "Pmu-Accept: tests/test_shelf.py::test_rewritten not-compared")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("conftest.py", "from shelf import added"),
        (
            "tests/conftest.py",
            "import pytest, shelf\n@pytest.fixture(autouse=True)\ndef each(): shelf.added()",
        ),
        ("tests/helper.py", "from shelf import added"),
    ],
    ids=["conftest", "fixture", "helper"],
)
def test_new_code_in_what_supports_the_tests(library, file, text):
    library.write("tests/helper.py", "")
    library.flat().write("tests/test_shelf.py", "\n    import helper" + OLD)
    library.commit("More tests")
    library.write("shelf/__init__.py", code(1000) + ADDED)
    library.write(file, text)
    library.gate("--pmu-report=report.json").expect(1, failed=4).says(f"its own {file}")
    assert set(library.verdicts().values()) == {"regressed"}


@pytest.mark.slow
def test_a_new_test_whose_conftest_needs_new_code_is_new_also_when_the_cache_has_the_others(library):
    library.flat().write("shelf/__init__.py", code(100) + ADDED)
    library.write("conftest.py", "from shelf import added")
    library.write("tests/test_added.py", TEST)
    library.gate().expect(0, passed=2)
    library.gate().expect(0, passed=2).says("confirmed 1 of 2", "1 new")


@pytest.mark.slow
def test_a_fixed_test_fails_the_gate_until_the_printed_line_excuses_it(library):
    tests = """
        import os, pytest, shelf

        pytestmark = pytest.mark.pmu

        def test_work():
            shelf.work()

        def test_fixed():
            assert shelf.FIXED

        @pytest.mark.skipif(not shelf.FIXED, reason="broken")
        def test_enabled():
            pass

        @pytest.mark.skip
        def test_never():
            pass

        @pytest.mark.parametrize("file", sorted(os.listdir("tests/data")))
        def test_data(file):
            assert file == "old" or shelf.FIXED
    """
    library.write("shelf/__init__.py", code(100) + "\n        FIXED = False")
    library.write("tests/test_shelf.py", tests)
    library.write("tests/data/old", "")
    library.commit("First")
    library.write("shelf/__init__.py", code(100) + "\n        FIXED = True")
    library.write("tests/data/added", "")
    result = library.gate("--pmu-report=report.json").expect(1, failed=2, passed=3, skipped=1)
    assert "rename" not in result.out
    assert library.not_compared().keys() == {"test_fixed", "test_enabled"}
    library.accept(result)
    library.gate("--pmu-strict").expect(0, passed=5, skipped=1)


@pytest.mark.slow
def test_the_only_test_may_be_changed_by_a_fix(library):
    library.flat().write("shelf/__init__.py", code(100).replace("pass", "pass\n            return 1"))
    library.write("tests/test_shelf.py", TEST.replace("shelf.work()", "assert shelf.work() == 1"))
    result = library.gate().expect(1, failed=1).says("it has changed since")
    library.accept(result)
    library.gate().expect(0, passed=1).says("accepted by")
