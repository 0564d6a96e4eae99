"""Long work takes three runs, and counts what it would after a full warm-up."""

import pytest

# Python 3.11 leaves such a loop unspecialised until its function's eighth call.
TESTS = """
    def count_down(left):
        while left:
            left -= 1

    def also_down(left):
        while left:
            left -= 1

    def test_short_schedule(pmu): pmu(count_down, 150_000)
    def test_full_schedule(pmu): pmu.run(lambda: also_down(150_000), warmup=10, rounds=1, name="it")
"""


@pytest.mark.needs("valgrind", "cc")
@pytest.mark.slow
def test_three_runs_give_the_steady_figure(project):
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-backend=valgrind", "--pmu-record=base.pmu").expect(0, passed=2)
    full, short = (each["readings"][0] for each in project.measurements("base.pmu"))
    assert len(short["rounds"]) == 2
    assert short["value"] == pytest.approx(full["value"], rel=0.0005)
