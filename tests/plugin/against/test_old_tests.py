"""Tests that the revision has are compared, or fail the gate, though today's files need new code."""

import pytest

from tests.plugin.against.library import code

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


def causes(library):
    return {each["test"].partition("::")[2]: each["cause"] for each in library.report()["not_compared"]}


@pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n2")], ids=["plain", "xdist"])
def test_a_new_import_beside_a_slowdown(library, options):
    library.flat().write("tests/test_shelf.py", OLD)
    library.commit("More tests")
    library.write("shelf/__init__.py", code(1000) + ADDED)
    edited = OLD.replace("import work", "import added, work").replace("[work]", "[work, added]")
    library.write("tests/test_shelf.py", edited.replace("TIMES = 1", "TIMES = 0") + NEW_TEST)
    library.gate("--pmu-report=report.json", *options).expect(1, failed=3, passed=3)
    slower = dict.fromkeys(("test_old", "test_cases[work]", "TestGroup::test_method"), "regressed")
    assert library.verdicts().items() >= (slower | {"test_cases[added]": "new", "test_new": "new"}).items()
    assert causes(library).keys() == {"test_rewritten"}
    assert "rename it" in causes(library)["test_rewritten"]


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


def test_a_fixed_test_fails_the_gate_until_the_advice_is_followed(library):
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
    library.gate("--pmu-report=report.json").expect(1, passed=5, skipped=1).says("rename it", "--deselect")
    assert causes(library).keys() == {"test_fixed", "test_enabled"}
    library.write("tests/test_shelf.py", tests.replace("test_fixed", "test_works_now"))
    library.gate("--deselect=tests/test_shelf.py::test_enabled", "--pmu-strict").expect(0)
