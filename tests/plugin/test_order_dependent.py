"""Under --pmu-all, an ordinary test that needs an earlier one is not measured, and keeps its outcome."""

import pytest

from tests.support.backends import LIBRARY

TESTS = """
    import os
    from library import work

    seen = []

    def test_first():
        seen.append(1)
        work(1000)

    def test_needs_the_first():
        assert seen and not os.environ.get("BROKEN")
"""
ALL = ("--pmu-all", "--pmu-backend=python")


@pytest.mark.slow
def test_it_passes_or_fails_as_without_us_and_the_others_are_gated(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.pytest(*ALL, "--pmu-record=base.pmu").expect(0, passed=2)
    assert list(project.values("base.pmu", "bytecodes")) == ["test_first"]
    project.pytest(*ALL, "--pmu-compare=base.pmu").expect(0, passed=2).says("Gate passed")

    project.env["EXTRA"] = "0.1"
    project.pytest(*ALL, "--pmu-compare=base.pmu").expect(1, passed=1, failed=1).says("bytecodes rose")

    project.env.update(EXTRA="0", BROKEN="1")
    result = project.pytest(*ALL, "--pmu-compare=base.pmu").expect(1, passed=1, failed=1)
    result.says("FAILED test_it.py::test_needs_the_first", "Gate failed")
