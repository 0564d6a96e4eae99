"""Measuring again, in real runs."""

import json

import pytest

from tests.support.backends import LIBRARY
from tests.support.project import NO_NATIVE_CHECK, Project

CONFTEST = """
    import os, pytest
    from library import note

    @pytest.fixture(scope="session", autouse=True)
    def database(): note("again" if os.environ.get("PYTEST_PMU_PADDING") else "first")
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


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("settle"))
    project.write("pytest.ini", "[pytest]\npmu_backend = python")
    project.write("library.py", LIBRARY)
    project.write("conftest.py", CONFTEST)
    for name in "abc":
        project.write(f"test_{name}.py", TESTS)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=6)
    project.write("events.txt", "")
    return project


@pytest.fixture
def recorded(original, tmp_path):
    return original.copy_to(tmp_path / "project")


def compare(project, extra, *options):
    project.env["EXTRA"] = str(extra)
    return project.pytest("--pmu-compare=base.pmu", *options)


@pytest.mark.parametrize(("extra", "summary"), [(1, "3 regressed"), (-0.1, "3 improved")])
def test_a_rise_or_a_fall_takes_one_further_process_and_one_set_up_for_each_file(recorded, extra, summary):
    compare(recorded, extra, NO_NATIVE_CHECK).expect(int(extra > 0)).says(summary)
    assert recorded.read("events.txt").split() == ["first"] * 3 + ["again"] * 3


@pytest.mark.slow
def test_a_wide_teardown_that_fails_is_still_reported(recorded):
    recorded.env["BREAK"] = "1"
    compare(recorded, 0.1).expect(1).says("ERROR test_b.py::test_steady", "in the wide teardown")


@pytest.mark.slow
def test_a_rerun_does_not_turn_a_rise_green(recorded):
    compare(recorded, 0.1, "-p", "rerunfailures", "--reruns=1").expect(1, passed=3, failed=3, rerun=3)


@pytest.mark.slow
def test_random_input_is_named_and_neither_fails_nor_hides_a_large_rise(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python")
    project.write("library.py", LIBRARY)
    source = """
        import secrets, pytest
        from library import work
        pytestmark = pytest.mark.pmu

        def test_unchanged(): sum(1 for _ in range(500 + secrets.randbelow(700)))
        def test_slower(): work(500 + secrets.randbelow(700))
    """
    project.write("test_it.py", source)
    project.pytest("--pmu-record=base.pmu").expect(0)
    compare(project, 1.2, "--pmu-report=r.json").expect(1, passed=1, failed=1).says("random input")
    report = json.loads(project.read("r.json"))
    verdicts = {row["test"].partition("::")[2]: row["verdict"] for row in report["rows"]}
    assert verdicts["test_slower"] == "regressed" and verdicts["test_unchanged"] != "improved"
    assert "varies" in [note["code"] for note in report["notes"]]
