"""`pmu.record`: figures of the test's own."""

import pytest

TESTS = """
    import os, pytest

    QUERIES = int(os.environ.get("QUERIES", "3"))

    def count(pmu): pmu.record("sql-queries", QUERIES)

    @pytest.mark.pmu("sql-queries <= 5", "bytecodes < 1000")
    def test_through_a_helper(pmu):
        pmu(lambda: 1)
        count(pmu)

    @pytest.mark.pmu("bytecodes / rows < 100", tolerance={"rows": "50%", "bytecodes": "100%"})
    def test_body(pmu):
        pmu.record("rows", QUERIES)
"""


@pytest.fixture
def project(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python")
    return project


@pytest.mark.slow
def test_a_figure_is_stored_gated_and_bounded(project):
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-record=base.jsonl", "--pmu-strict").expect(0, passed=2)
    assert project.values("base.jsonl", "sql-queries") == {"test_through_a_helper": 3}
    assert "test_body" in project.values("base.jsonl", "bytecodes")
    project.pytest("--pmu-compare=base.jsonl", "--pmu-strict").expect(0, passed=2)
    project.env["QUERIES"] = "4"
    project.pytest("--pmu-compare=base.jsonl").expect(1, failed=1, passed=1).says(
        "sql-queries rose 33.3%: 3 → 4"
    )
    project.env["QUERIES"] = "6"
    project.pytest().expect(1, failed=1, passed=1).says("sql-queries was 6, the limit is 5")
    project.pytest("--pmu-disable").expect(0)


@pytest.mark.slow
def test_a_figure_that_is_no_longer_recorded_fails_a_strict_gate(project):
    project.write("test_it.py", "def test_it(pmu):\n pmu(lambda: 1)\n pmu.record('queries', 3)")
    project.pytest("--pmu-record=base.pmu").expect(0)
    project.write("test_it.py", "def test_it(pmu):\n pmu(lambda: 1)")
    project.pytest("--pmu-compare=base.pmu", "--pmu-strict").expect(1).says("it no longer measures queries")


def test_mistakes_fail_with_their_cause(project):
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu("querys < 5")
        def test_misspelt(pmu): pmu.record("queries", 1)

        @pytest.mark.pmu("bytecode < 5")
        def test_misspelt_event(pmu): pmu(lambda: 1)

        @pytest.mark.pmu(tolerance={"queries": 1})
        def test_never_recorded(pmu): pmu(lambda: 1)

        def test_event(pmu): pmu.record("cycles", 1)
        def test_text(pmu): pmu.record("queries", "1")
        def test_nan(pmu): pmu.record("queries", float("nan"))
        def test_huge(pmu): pmu.record("queries", 10**400)
        def test_no_name(pmu): pmu.record("", 1)
        """,
    )
    project.pytest("--junitxml=junit.xml").expect(1, failed=8)
    causes = {
        "misspelt": "did not give to pmu.record. Did you mean 'queries'?",
        "misspelt_event": "unknown event or metric 'bytecode'. Did you mean 'bytecodes'",
        "never_recorded": "the marker names 'queries'",
        "event": "is an event's name",
        **dict.fromkeys(("text", "nan", "huge"), "must be a finite number"),
        "no_name": "a figure's name is",
    }
    cases = project.cases()
    assert {name: cause for name, cause in causes.items() if cause not in cases[f"test_{name}"].message} == {}


def test_recording_adds_little_work_and_a_figure_that_a_cache_erases_is_flagged(project):
    project.write(
        "test_it.py",
        """
        import functools, pytest

        queries = []
        load = functools.cache(lambda: queries.append("select"))

        @pytest.mark.pmu
        def test_it(pmu):
            queries.clear()
            load()
            pmu.record("queries", len(queries))
        """,
    )
    project.pytest("--pmu-backend=python", "--pmu-record=a.pmu").expect(0).says("cached (first 1)")
    work, recorded = sorted(project.measurements("a.pmu"), key=lambda each: each["backend"])
    assert work["values"]["bytecodes"] < 300 and recorded["cached"]
