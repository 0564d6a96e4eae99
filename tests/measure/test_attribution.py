"""Costs by function, from recording to the failure message."""

import json
from types import SimpleNamespace

import pytest

from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS
from pytest_pmu.sessions.reader import read_session
from tests.support.backends import without_the_tool
from tests.support.needs import X86_64_WITH_THE_GIL
from tests.support.project import Project

LIBRARY = """
    import json, os

    def leaf(turns):
        return sum(number * number for number in range(turns))

    def repeat():
        for _ in range(20):
            leaf(50)

    def encode():
        json.dumps(list(range(500)))

    def ask(times):
        for _ in range(times):
            os.getppid()

    def note(event):
        with open("events.txt", "a") as file:
            print(event, file=file)

    class Lazy:
        ready = False
        def get(self):
            self.ready = self.ready or leaf(3000)
            encode()
"""

TESTS = """
    import os, pytest
    from library import *

    @pytest.fixture(scope="module")
    def wide():
        note("up")
        yield Lazy()
        note("down")

    @pytest.mark.pmu
    def test_repeat(): repeat()

    def test_encode(pmu):
        pmu(encode)
        assert pmu.counts["instructions"] > 1000

    @pytest.mark.pmu
    def test_cold_again(wide): wide.get()

    def test_nested(pmu):
        with pmu.measure("outer"):
            encode()
            with pmu.measure("inner"): leaf(300)

    @pytest.mark.pmu(rounds=1, warmup=0, tolerance="50%")
    def test_once(): note("once")

    @pytest.mark.pmu(rounds=2, warmup=1, tolerance="50%")
    def test_tires(monkeypatch, runs=[]):
        runs.append(1)
        assert len(runs) <= 3, "tired"
"""

DYING = """
    import os, pytest

    @pytest.mark.pmu(rounds=2, warmup=1, tolerance="50%")
    def test_dies(runs=[]):
        runs.append(1)
        if len(runs) > 3: os._exit(3)
"""


def stacks(measurement, event):
    (profile,) = (each for each in measurement.profiles if each.event == event)
    return {" ".join(frame.function for frame in stack) for stack in profile.costs}


def by_name(path):
    measurements = read_session(path).measurements
    return {f"{m.test.partition('::')[2]} {m.region or ''}".strip(): m for m in measurements}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    project = without_the_tool(Project(tmp_path_factory.mktemp("attribution")))
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.write("test_last.py", DYING)
    project.pytest("--pmu-backend=valgrind", "--pmu-record=base.pmu").expect(0, passed=7)
    events = project.read("events.txt").split()
    project.write("library.py", "\n\n" + LIBRARY.replace("range(20)", "range(23)"))
    compared = project.pytest("--pmu-compare=base.pmu", "--pmu-record=new.pmu", "-k", "repeat or encode")
    base, new = by_name(project.path / "base.pmu"), by_name(project.path / "new.pmu")
    return SimpleNamespace(base=base, new=new, events=events, compared=compared)


@pytest.mark.needs("valgrind")
class TestUnderCallgrind:
    def test_the_failure_names_the_edited_caller_first(self, simulated):
        lines = simulated.compared.expect(1, failed=1, passed=1).out.splitlines()
        first = next(number for number, line in enumerate(lines) if line.startswith("instructions rose"))
        assert lines[first + 1].split()[1:3] == ["repeat", "library.py:9"]

    def test_the_evaluator_keeps_its_cost_in_the_first_test_of_a_process(self, simulated):
        (profile,) = (p for p in simulated.base["test_repeat"].profiles if p.event == NATIVE_INSTRUCTIONS)
        callers = sum(cost for stack, cost in profile.costs.items() if "Object_Call" in stack[-1].function)
        assert callers < 0.05 * sum(profile.costs.values())

    def test_a_passing_comparison_can_become_a_baseline(self, simulated):
        assert "test_encode encode dumps" in stacks(
            simulated.new["test_encode encode"], self.event(simulated)
        )

    def test_a_failure_does_not_disturb_the_next_count(self, simulated):
        before, after = (
            side["test_encode encode"].values["instructions"] for side in (simulated.base, simulated.new)
        )
        assert after == pytest.approx(before, rel=0.002)

    def test_each_region_has_its_own_calls(self, simulated):
        outer, inner = (
            stacks(simulated.base[f"test_nested {r}"], self.event(simulated)) for r in ("outer", "inner")
        )
        assert {"test_nested encode", "test_nested leaf"} <= outer
        assert "test_nested leaf" in inner
        assert "test_nested encode" not in inner

    def test_a_rebuilt_fixture_is_warmed_again_and_torn_down(self, simulated):
        found = stacks(simulated.base["test_cold_again"], self.event(simulated))
        assert "test_cold_again Lazy.get encode" in found
        assert "test_cold_again Lazy.get leaf" not in found
        assert [event for event in simulated.events if event != "once"] == ["up", "down"] * 2

    def test_what_may_run_once_runs_once(self, simulated):
        assert simulated.events.count("once") == 1
        assert [profile.event for profile in simulated.base["test_once"].profiles] == ["native instructions"]

    def test_a_failed_or_lost_run_costs_only_the_profile(self, simulated):
        if self.event(simulated) == "bytecodes":
            pytest.skip("bytecodes are counted in another process, where these tests start afresh")
        for name, cause in (("test_tires", "tired"), ("test_dies", "exited with status 3")):
            measurement = simulated.base[name]
            assert measurement.values["instructions"] > 0
            assert cause in dict(measurement.notes)["not-profiled"]

    @staticmethod
    def event(simulated):
        return "instructions" if X86_64_WITH_THE_GIL else "bytecodes"


ASKING = """
    import pytest
    from library import *

    @pytest.mark.pmu(events="EVENT")
    def test_ask(): ask(100); leaf(100)

    @pytest.mark.pmu(events="EVENT", isolate=False)
    def test_in_process(): repeat()
"""


@pytest.mark.parametrize(
    ("event", "options"),
    [
        pytest.param("calls(getppid)", (), marks=pytest.mark.needs("breakpoints")),
        pytest.param("calls(getppid)", ("-p", "xdist", "-n1"), marks=pytest.mark.needs("breakpoints")),
        pytest.param("instructions", (), marks=pytest.mark.needs("pmu")),
    ],
    ids=["calls", "xdist", "pmu"],
)
def test_bytecodes_stand_in_where_the_kernel_counts(project, event, options):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", ASKING.replace("EVENT", event))
    project.pytest("--pmu-record=base.jsonl", *options).expect(0, passed=2)
    assert "repeat" in stacks(by_name(project.path / "base.jsonl")["test_in_process"], "bytecodes")
    project.write("library.py", LIBRARY.replace("range(times)", "range(2 * times)"))
    result = project.pytest("--pmu-compare=base.jsonl", "--pmu-report=out.json", "-k", "ask", *options)
    result.expect(1, failed=1).says("ask library.py:14 (bytecodes)")
    red = [row for row in json.loads(project.read("out.json"))["rows"] if row["verdict"] == "regressed"]
    (row,) = (row for row in red if not row["extra"])
    assert row["culprits"][0]["function"] == "ask"
