"""A marked test is left out only if the change cannot reach it."""

import random

import pytest

from tests.plugin.against.library import TEST, code
from tests.plugin.against.ways import WAYS, write_code, write_tests

pytestmark = pytest.mark.needs("git")

LOCAL = [name for name, way in WAYS.items() if not way.reaches_all]
TWO_FUNCTIONS = "def work():\n    for _ in range({}):\n        pass\ndef other():\n    return {}\n"
TWO_TESTS = TEST + "\n    @pytest.mark.pmu\n    def test_other():\n        shelf.other()\n"


def judged(library, *options):
    """The ways whose tests are red, once for each test, and how many tests were left out."""
    library.gate(
        "--pmu-report=report.json", "--pmu-also=none", "--pmu-tolerance=2%", "--pmu-no-cache", *options
    )
    red = [test for test, verdict in library.verdicts().items() if verdict == "regressed"]
    assert not library.not_compared()
    names = sorted(test.removeprefix("test_").partition("[")[0] for test in red)
    return names, library.report()["tests"]["unreached"]


def prepared(library, files):
    write_tests(library, files)
    write_code(library, [name for names in files for name in names], edited=False)
    library.commit("First")


@pytest.mark.slow
def test_each_way_of_reaching_a_test_is_seen_by_itself(library):
    prepared(library, [[name] for name in (*LOCAL, "removed_module")])
    write_code(library, LOCAL, edited=True)
    assert judged(library) == (sorted([*LOCAL, "cached"]), 1)


@pytest.mark.parametrize("name", sorted(WAYS.keys() - LOCAL))
@pytest.mark.slow
def test_a_file_that_comes_or_goes_may_reach_any_test(library, name):
    prepared(library, [[name], ["function"]])
    write_code(library, [name], edited=True)
    assert judged(library) == ([name], 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_whatever_measuring_all_tests_finds_the_default_finds_too(library, seed):
    chance = random.Random(seed)
    names = chance.sample(sorted(WAYS), 12)
    prepared(library, [names[start::5] for start in range(5)])
    edited = chance.sample(names, chance.randint(1, 5))
    write_code(library, edited, edited=True)
    of_all, left_out = judged(library, "--pmu-select=all")
    assert (set(of_all), left_out) == (set(edited), 0)
    assert judged(library)[0] == of_all


@pytest.fixture
def two_tests(library):
    library.write("shelf/__init__.py", TWO_FUNCTIONS.format(100, 1))
    library.write("tests/test_shelf.py", TWO_TESTS)
    library.write("README.md", "A shelf")
    library.commit("First")
    return library


@pytest.mark.slow
def test_a_test_of_another_function_is_counted_and_still_reported(two_tests):
    two_tests.write("shelf/__init__.py", TWO_FUNCTIONS.format(110, 1))
    two_tests.gate().expect(1, failed=1, passed=1).says("Gate failed: 1 regressed, 1 not reached")


@pytest.mark.slow
def test_a_test_that_is_left_out_still_fails_by_itself(two_tests):
    two_tests.write("tests/test_shelf.py", TWO_TESTS.replace("shelf.other()", "assert shelf.other() == 2"))
    two_tests.commit("A failing test")
    two_tests.write("README.md", "A good shelf")
    two_tests.gate().expect(1, failed=1, passed=1).says("assert 1 == 2")


@pytest.mark.needs("valgrind", "cc")
def test_valgrind_does_not_start_when_nothing_is_reached(two_tests):
    two_tests.write("README.md", "A good shelf")
    two_tests.write("shelf/__init__.py", "# Why\n" + TWO_FUNCTIONS.format(100, 1))
    two_tests.project.env["LOG"] = str(log := two_tests.temporary / "log")
    record = (
        "import os\nprint('vgpreload' in open('/proc/self/maps').read(), file=open(os.environ['LOG'], 'a'))"
    )
    two_tests.write("conftest.py", record)
    result = two_tests.gate("--pmu-backend=valgrind", "-o", "pmu_events=instructions")
    result.expect(0, passed=2).says("Gate passed: nothing was measured (2 not reached)")
    assert set(log.read_text().split()) == {"False"}


@pytest.mark.slow
def test_bounds_are_checked_out_of_reach_too(library):
    library.write("tests/test_bound.py", TEST.replace("mark.pmu", "mark.pmu('bytecodes < 10')"))
    library.flat().write("README.md", "A shelf")
    library.gate().expect(1, failed=1, passed=1).says("bytecodes < 10")


@pytest.mark.slow
def test_a_recording_measures_all(two_tests):
    two_tests.gate("--pmu-record=all.pmu").expect(0, passed=2).says("2 unchanged")
    assert len(two_tests.project.measurements("all.pmu")) == 2


def test_changed_functions_that_no_measured_test_ran_are_named(library):
    library.flat().write("shelf/__init__.py", code(100).replace("print(STEPS)", "print(-STEPS)"))
    result = library.gate("--pmu-report=report.json").expect(0, passed=1)
    result.says("Changed code that no test measured: main (shelf/__init__.py:8)")
    assert library.report()["unmeasured_changes"] == [
        {"function": "main", "file": "shelf/__init__.py", "line": 8}
    ]
