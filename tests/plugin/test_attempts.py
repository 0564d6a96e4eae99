"""Suspects are measured again together."""

import pytest

from tests.support.backends import LIBRARY

CONFTEST = """
    import os, pytest
    from library import note

    @pytest.fixture(scope="session", autouse=True)
    def database(): note(len(os.environ.get("PYTEST_PMU_PADDING", "")) > 0)
"""
TESTS = """
    import os, pytest
    from library import work
    pytestmark = pytest.mark.pmu

    @pytest.fixture(scope="module")
    def wide():
        yield
        assert not (__name__ == "test_b" and "BREAK" in os.environ), "in the wide teardown"

    def test_slower(wide): work(1000)
    def test_steady(wide): sorted(n for n in range(9))
"""


@pytest.fixture
def recorded(project):
    project.write("library.py", LIBRARY)
    project.write("conftest.py", CONFTEST)
    for name in "abc":
        project.write(f"test_{name}.py", TESTS)
    project.pytest("--pmu-backend=python", "--pmu-record=base.pmu").expect(0, passed=6)
    project.write("events.txt", "")
    return project


def compare(project, extra, *options):
    project.env["EXTRA"] = str(extra)
    return project.pytest("--pmu-backend=python", "--pmu-compare=base.pmu", *options)


def test_a_wide_fixture_is_set_up_once_in_each_worker(recorded):
    compare(recorded, 0.1).expect(1, passed=3, failed=3)
    assert recorded.read("events.txt").split() == ["False", "True"]


def test_a_rise_beyond_all_bad_luck_needs_no_second_worker(recorded):
    compare(recorded, 1).expect(1, passed=3, failed=3)
    assert recorded.read("events.txt").split() == ["False"]


def test_a_wide_teardown_that_fails_is_still_reported(recorded):
    recorded.env["BREAK"] = "1"
    compare(recorded, 0.1).expect(1).says("ERROR test_b.py::test_steady", "in the wide teardown")


def test_a_run_that_stops_at_a_failure_runs_nothing_after_it(recorded):
    recorded.write("test_c.py", TESTS.replace("work(1000)", "os.mkdir('reached')"))
    compare(recorded, 0.1, "-x").expect(1, failed=1)
    assert not (recorded.path / "reached").exists()


def test_a_rerun_is_measured_afresh(recorded):
    compare(recorded, 0.1, "-p", "rerunfailures", "--reruns=1").expect(1, passed=3, failed=3, rerun=3)
