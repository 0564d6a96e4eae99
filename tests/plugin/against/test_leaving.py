"""A test that the revision gates cannot leave the gate until a line excuses it."""

import pytest

from tests.plugin.against.library import TEST, code

pytestmark = pytest.mark.needs("git")

BEFORE = """
    import pytest, shelf

    @pytest.mark.pmu
    def test_stays(): shelf.work()

    @pytest.mark.pmu
    def test_skipped(): shelf.work()

    @pytest.mark.pmu
    def test_skipped_by_conftest(): shelf.work()

    @pytest.mark.pmu
    def test_skipped_without_data():
        if not __import__("os").path.exists("tests/data.txt"): pytest.skip("no data")

    @pytest.mark.pmu
    def test_unmarked(): shelf.work()

    def test_without_fixture(pmu): pmu(shelf.work)

    @pytest.mark.pmu
    def test_deleted(): shelf.work()

    @pytest.mark.pmu
    def test_renamed(): shelf.work(), 'and edited'

    @pytest.mark.pmu
    @pytest.mark.skip
    def test_always_marked_to_skip(): shelf.work()

    @pytest.mark.pmu
    def test_always_skips_itself(): pytest.importorskip("absent")
"""
EDITS = {
    "def test_skipped()": "@pytest.mark.skip\n    def test_skipped()",
    "@pytest.mark.pmu\n    def test_unmarked": "def test_unmarked",
    "(pmu): pmu(shelf.work)": "(): shelf.work()",
    "@pytest.mark.pmu\n    def test_deleted(): shelf.work()": "",
    "test_renamed(): shelf.work(), 'and edited'": "test_with_a_new_name(): shelf.work(), 2",
}
CONFTEST = """
    import pytest

    collect_ignore = ["test_ignored.py"]

    def pytest_runtest_setup(item):
        if "conftest" in item.name:
            pytest.skip("not now")
"""
FILES = {
    "test_in_deleted_file": "tests/test_deleted.py",
    "test_in_ignored_file": "tests/test_ignored.py",
    "test_outside_testpaths": "benchmarks/test_more.py",
}
CAUSES = {
    **dict.fromkeys(("test_skipped", "test_skipped_by_conftest", "test_skipped_without_data"), "was skipped"),
    **dict.fromkeys(("test_unmarked", "test_without_fixture"), "no pmu marker or fixture"),
    **dict.fromkeys(("test_deleted", "test_renamed", "test_in_deleted_file"), "deleted or renamed"),
    **dict.fromkeys(("test_in_ignored_file", "test_outside_testpaths"), "leave it out of the run"),
}


@pytest.fixture
def left(library):
    library.write("pytest.ini", "[pytest]\ntestpaths = tests benchmarks")
    library.write("shelf/__init__.py", code(100))
    library.write("tests/test_shelf.py", text := BEFORE)
    library.write("tests/data.txt", "")
    for test, file in FILES.items():
        library.write(file, TEST.replace("test_work", test))
    library.commit("First")
    for old, new in EDITS.items():
        text = text.replace(old, new)
    library.write("tests/test_shelf.py", text)
    library.write("tests/conftest.py", CONFTEST)
    library.write("pytest.ini", "[pytest]\ntestpaths = tests")
    library.git("rm", "tests/test_deleted.py", "tests/data.txt")
    return library


def gate_is_red(library, *options):
    result = library.gate("--pmu-report=report.json", "--junitxml=junit.xml", *options).expect(1)
    causes = library.not_compared()
    assert causes.keys() == CAUSES.keys(), result.out
    assert all(cause in causes[test] for test, cause in CAUSES.items()), causes
    failed = {test for test, case in library.project.cases().items() if case.outcome in ("failure", "error")}
    assert failed == CAUSES.keys(), result.out
    return result


@pytest.mark.slow
def test_every_way_out_is_red_also_from_the_cache_until_the_printed_lines_are_committed(left):
    gate_is_red(left)
    result = gate_is_red(left).says("come from the cache")
    left.accept(result)
    left.gate().expect(0).says("Gate passed")


@pytest.mark.slow
@pytest.mark.parametrize("options", [("-m", "pmu"), ("-p", "xdist", "-n2")], ids=["marked", "xdist"])
def test_so_it_is_with_a_selection_by_marker_and_on_several_cores(left, options):
    gate_is_red(left, *options)


@pytest.mark.slow
def test_a_test_that_the_user_leaves_out_is_not_missed(left):
    left.gate("-k", "stays or always").expect(0, passed=1, skipped=2)


@pytest.mark.slow
def test_the_line_of_a_branch_below_allows_nothing_once_that_is_squashed(library):
    library.flat().git("switch", "-c", "lower")
    library.write("shelf/__init__.py", code(200))
    library.commit("Slower\n\nPmu-Accept: test_work +100%")
    library.git("switch", "-c", "upper")
    library.write(
        "shelf/__init__.py", code(200).replace("pass", "pass\n            list(n for n in range(30))")
    )
    library.commit("Unrelated")
    library.git("switch", "main")
    library.git("merge", "--squash", "lower")
    library.commit("Quite other words")
    library.git("switch", "upper")
    library.git("merge", "-X", "ours", "main", "-m", "Catch up")
    library.gate("--pmu-report=report.json").expect(1, failed=1)
    assert library.verdicts() == {"test_work": "regressed"}


@pytest.mark.slow
def test_it_is_red_if_the_revisions_own_tests_cannot_be_listed(library):
    library.write("tests/conftest.py", "import a_package_that_is_gone")
    library.flat()
    library.write("tests/conftest.py", "")
    library.gate().expect(1, passed=1, failed=1).says("a_package_that_is_gone", "Pmu-Accept: :: not-compared")
    library.gate("--pmu-accept=test_unrelated not-compared").expect(1)
    library.gate("--pmu-accept=:: not-compared").expect(0, passed=1)


def test_the_changes_own_settings_leave_no_test_out_and_a_file_that_cannot_be_collected_is_missed(library):
    library.write("pytest.ini", "[pytest]\naddopts = -k 'not long'")
    library.write("tests/test_other.py", TEST)
    library.write("tests/test_optional.py", TEST.replace("shelf", "shelf, absent", 1))
    library.flat().git("rm", "tests/test_optional.py")
    library.write(
        "tests/test_other.py", TEST.replace("pytest.mark.pmu", "pytest.mark.pmu\n    @pytest.mark.long")
    )
    library.gate().expect(1, passed=1, failed=2).says(
        "Pmu-Accept: tests/test_other.py::test_work not-compared",
        "Pmu-Accept: tests/test_optional.py not-compared",
    )
    library.gate("--pmu-accept=test_other or tests/test_optional.py not-compared").expect(0, passed=1)


def test_a_test_that_is_compared_under_a_new_id_has_not_left(library):
    library.write("tests/test_other.py", TEST.replace("shelf.work()", "shelf.main()"))
    library.flat().git("mv", "tests/test_shelf.py", "tests/test_moved.py")
    library.write("tests/test_moved.py", TEST.replace("test_work", "test_renamed"))
    parametrized = "@pytest.mark.parametrize('n', [1])\n    def test_work(n)"
    library.write("tests/test_other.py", TEST.replace("def test_work()", parametrized))
    library.gate().expect(0, passed=2).says("2 unchanged")
