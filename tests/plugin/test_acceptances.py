"""Accepting a cost once, in real runs."""

import re

import pytest

from tests.plugin.against.library import Library, code

TESTS = """
    import pytest, shelf

    @pytest.mark.pmu
    @pytest.mark.parametrize("name", ["plain", "a (b) [c] +5%", "größe"])
    def test_wörk(name):
        shelf.work()

    @pytest.mark.xfail
    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_once():
        shelf.work()
"""


@pytest.mark.needs("git")
@pytest.mark.slow
def test_the_line_that_a_failure_prints_turns_it_green_under_xdist_too(project):
    library = Library(project)
    library.write("shelf/__init__.py", code(100))
    library.write("tests/test_shelf.py", TESTS)
    library.commit("First")
    library.git("switch", "-c", "slower")
    library.write("shelf/__init__.py", code(130))
    (line,) = re.findall("(?m)^Pmu-Accept: .*", library.gate().expect(1, failed=4).out)

    commit = library.commit(f"Count further\n\n{line}")
    options = (
        "--pmu-accept=",
        "--pmu-accept=test_gone +1%",
        "--pmu-report=report.json",
    )
    result = library.gate(*options, "-p", "xdist", "-n", "1").expect(0, passed=3, xpassed=1)
    result.says(f"(commit {commit[:7]})", "(--pmu-accept)", "warning: 'Pmu-Accept: test_gone +1%'")
    assert [row["verdict"] for row in library.report()["rows"] if row["name"] == "bytecodes"] == [
        "accepted"
    ] * 4

    library.commit("Pmu-Accept: test_once")
    assert "measuring" not in library.gate().expect(4).says("malformed").out


def test_the_option_needs_a_baseline(project):
    project.pytest("--pmu-accept=test_a +5%").expect(4).says("--pmu-against or --pmu-compare")
