"""What the manual tells users to do, done."""

import re
import zipfile

import pytest

from tests.support.needs import ROOT

COUNTING = """
    import pytest

    @pytest.mark.pmu(backend="python", metrics="per_call")
    def test_it():
        for _ in range(TURNS): (lambda: None)()
"""


def test_the_manuals_pyproject_table_takes_effect(project):
    (table,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "usage.md").read_text("utf-8"), re.DOTALL)
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", table)
    project.write("test_it.py", COUNTING.replace("TURNS", "10"))
    project.pytest("--pmu-record=base.pmu").expect(0, passed=1)
    assert project.values("base.pmu", "per_call")["test_it"] > 0


@pytest.mark.slow
def test_a_baseline_is_moved_with_the_red_jobs_artifact(project):
    source = COUNTING.replace(', metrics="per_call"', "")
    project.write("test_it.py", source.replace("TURNS", "100"))
    project.pytest("--pmu-record=baseline.jsonl").expect(0)
    project.write("test_it.py", source.replace("TURNS", "200"))
    project.pytest("--pmu-compare=baseline.jsonl", "--pmu-report=pmu.html").expect(1)
    with zipfile.ZipFile(project.path / "artifact.zip", "w", zipfile.ZIP_DEFLATED) as artifact:
        for path in (project.path / "pmu.html", *project.path.glob(".pmu/*")):
            artifact.write(path, path.relative_to(project.path))
    project.command("accept", "baseline.jsonl", "artifact.zip", "-k", "test_it.py::test_it").expect(0)
    project.pytest("--pmu-compare=baseline.jsonl").expect(0, passed=1)


@pytest.mark.needs("perf_event")
def test_the_bounds_for_waiting_see_a_sleep(project):
    project.write(
        "test_it.py",
        """
        import time, pytest

        @pytest.mark.pmu("duration_time < 10ms")
        def test_clock(): time.sleep(0.02)

        @pytest.mark.pmu("context-switches < 1")
        def test_switches():
            for _ in range(10): time.sleep(0.005)
        """,
    )
    project.pytest("--junitxml=junit.xml").expect(1, failed=2)
    cases = project.cases()
    assert "duration_time" in cases["test_clock"].message
    assert "context-switches" in cases["test_switches"].message
