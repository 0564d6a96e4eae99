"""A profiler that starts in mid-run, on a stand-in kernel: no estimate is judged."""

import json
import sys

import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Measurement, Reading, Session
from tests.counters import stand_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

CAUSE = "had a counter for only"
HEAD = """
    import itertools, os, pytest

    calls = itertools.count(1)

    def work(kernel, size=100_000, shared=True):
        kernel.shared = shared
        kernel.work(size)
        kernel.shared = False
"""
PLAIN = """
    @pytest.mark.pmu("instructions < 1M")
    def test_bound_that_would_hold(kernel): work(kernel)

    @pytest.mark.pmu("instructions < 1")
    def test_bound_that_would_break(kernel): work(kernel)

    @pytest.mark.pmu("IPC > 0.5")
    def test_metric(kernel): work(kernel)

    def test_read_in_the_test(pmu, kernel):
        with pmu.measure() as counts:
            work(kernel)
        assert counts["instructions"]

    def test_scaling(pmu, kernel):
        pmu.scaling(lambda size: work(kernel, size), setup=int, sizes=[10_000, 100_000], at_most="n")

    @pytest.mark.pmu("instructions < 1M")
    def test_command(pmu, kernel):
        pmu.command(["true"], cwd=Profiled(kernel))

    @pytest.mark.pmu("instructions < 1M")
    def test_counters(pmu_counters, kernel):
        with pmu_counters() as counts:
            work(kernel)
        assert counts.reading("instructions").estimated and counts["instructions"]

    class Profiled:
        "A path that is looked at while the command is being counted."
        def __init__(self, kernel): self.kernel = kernel
        def __fspath__(self): return work(self.kernel) or "."
"""


@pytest.fixture
def project(project):
    stand_in.install(project)
    return project


def test_nothing_is_judged_on_an_estimate(project):
    project.write("test_it.py", HEAD + PLAIN)
    project.pytest("--junitxml=junit.xml").expect(0, skipped=7)
    for name, case in project.cases().items():
        assert CAUSE in case.message and "Stop other users" in case.message, name


def test_a_round_that_lost_its_counter_is_measured_again(project):
    test = """
    def test_it(pmu, kernel):
        pmu.run(lambda: work(kernel, shared=next(calls) in (4, 6)), warmup=2)
    """
    project.write("test_it.py", HEAD + test)
    project.pytest("--pmu-record=a.pmu", "--pmu-also=none").expect(0, passed=1)
    ((reading, *_),) = (each["readings"] for each in project.measurements("a.pmu"))
    assert (reading["rounds"], reading["estimated"]) == ([100_000] * 3, False)


def test_a_count_is_not_taken_without_knowing_the_cost_of_measuring(project):
    test = """
    def test_it(pmu, kernel):
        kernel.shared = True  # while the first region measures its own cost
        with pmu.measure() as first:
            work(kernel, shared=False)
        with pmu.measure() as second:
            work(kernel, shared=False)
        assert "0% of the time" in first.reading("instructions").reason
        assert second["instructions"] == 100_000
        print("all held")
    """
    project.write("test_it.py", HEAD + test)
    project.pytest("-s").expect(0).says("all held")


@pytest.mark.slow
def test_a_side_that_never_had_its_counter_fails_the_gate(project):
    tests = """
    @pytest.mark.pmu
    def test_profiled(kernel): work(kernel, shared="PROFILED" in os.environ)

    @pytest.mark.pmu
    def test_other(kernel): work(kernel, shared=False)
    """
    project.write("test_it.py", HEAD + tests)
    project.pytest("--pmu-record=whole.pmu", "--pmu-also=none").expect(0, passed=2)
    project.env["PROFILED"] = "1"
    result = project.pytest("--pmu-compare=whole.pmu", "--pmu-record=partial.pmu", "--pmu-also=none")
    result.expect(1, passed=1, failed=1).says(CAUSE)
    del project.env["PROFILED"]
    reports = ("--pmu-report=a.html", "--pmu-report=a.md", "--pmu-report=a.json")
    result = project.pytest("--pmu-compare=partial.pmu", "--pmu-also=none", *reports)
    result.expect(1, passed=1, failed=1).says(CAUSE)
    assert "not-comparable" in [row["verdict"] for row in json.loads(project.read("a.json"))["rows"]]
    project.command("diff", "partial.pmu", "whole.pmu").expect(1).says(CAUSE)


@pytest.mark.parametrize("estimate", [500, 1000, 2000])
@pytest.mark.parametrize("side", [0, 1], ids=["in the baseline", "in the newer run"])
def test_an_older_sessions_estimate_is_not_comparable(estimate, side):
    readings = [Reading("instructions", 1000, kind="exact")] * 2
    readings[side] = readings[side]._replace(value=estimate, enabled=10, running=4)
    outcome = judge(*(Session({}, (Measurement("t", None, "perf", (each,)),)) for each in readings))
    (row,) = outcome.comparison.rows
    assert (outcome.verdict, row.verdict) == ("failed", "not-comparable")
    assert "only 40% of the time. Record it again" in row.reason
