"""`pytest_pmu.mark`, the typed way to write the marker."""

import inspect
import sys

import pytest

import pytest_pmu
from pytest_pmu.measure import plan
from tests.support.needs import ROOT


def test_it_has_exactly_the_markers_keywords():
    parameters = inspect.signature(pytest_pmu.mark).parameters.values()
    assert {each.name for each in parameters if each.kind is each.KEYWORD_ONLY} == plan._KEYWORDS.keys()


def test_it_is_the_marker_and_leaves_other_keywords_to_an_outer_one(project):
    project.write(
        "test_it.py",
        """
        import pytest_pmu

        pytestmark = pytest_pmu.mark(rounds=3, warmup=0)
        runs = []

        @pytest_pmu.mark("bytecodes < 100", threads=False)
        def test_within():
            runs.append(1)

        @pytest_pmu.mark("bytecodes < 100")
        def test_beyond():
            assert len(runs) == 3
            for _ in range(100):
                pass
        """,
    )
    project.pytest().expect(1, passed=1, failed=1).says("::test_beyond", "bytecodes < 100")


@pytest.mark.slow
def test_a_type_checker_sees_its_mistakes_and_the_fixtures_results(project):
    pytest.importorskip("mypy")
    project.write(
        "typed.py",
        """\
        import pytest_pmu

        @pytest_pmu.mark("instructions < 2M", tolerance={"cycles": "5%"}, rounds=3)
        def test_right(benchmark: pytest_pmu.BenchmarkFixture) -> None:
            text: str = benchmark(len, "abc")

        pytest_pmu.mark(round=3)
        pytest_pmu.mark(backend="callgrind")
        """,
    )
    project.env["MYPYPATH"] = str(ROOT)
    result = project.run(sys.executable, "-m", "mypy", "--follow-imports=silent", "typed.py").expect(1)
    assert [line.split(":")[1] for line in result.out.splitlines() if ": error:" in line] == ["5", "7", "8"]
