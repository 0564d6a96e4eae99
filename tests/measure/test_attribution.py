"""Costs by function, from recording to the failure message."""

import json
from types import SimpleNamespace

import pytest

from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS
from pytest_pmu.sessions.reader import read_session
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
"""


def stacks(measurement, event):
    (profile,) = (each for each in measurement.profiles if each.event == event)
    return {" ".join(frame.function for frame in stack) for stack in profile.costs}


def by_name(path):
    measurements = read_session(path).measurements
    return {f"{m.test.partition('::')[2]} {m.region or ''}".strip(): m for m in measurements}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("attribution"))
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-backend=valgrind", "--pmu-record=base.pmu").expect(0, passed=4)
    events = project.read("events.txt").split()
    project.write("library.py", "\n\n" + LIBRARY.replace("range(20)", "range(23)"))
    compared = project.pytest("--pmu-compare=base.pmu", "--pmu-record=new.pmu", "-k", "repeat or encode")
    base, new = by_name(project.path / "base.pmu"), by_name(project.path / "new.pmu")
    return SimpleNamespace(base=base, new=new, events=events, compared=compared)


@pytest.mark.needs("valgrind", "cc")
@pytest.mark.slow
class TestUnderValgrind:
    def test_the_failure_names_the_edited_caller_first(self, simulated):
        lines = simulated.compared.expect(1, failed=1, passed=1).out.splitlines()
        first = next(number for number, line in enumerate(lines) if line.startswith("instructions rose"))
        assert lines[first + 1].split()[1:3] == ["repeat", "library.py:10"]

    def test_the_evaluator_keeps_its_cost_in_the_first_test_of_a_process(self, simulated):
        (profile,) = (p for p in simulated.base["test_repeat"].profiles if p.event == NATIVE_INSTRUCTIONS)
        callers = sum(cost for stack, cost in profile.costs.items() if "Object_Call" in stack[-1].function)
        assert callers < 0.05 * sum(profile.costs.values())

    def test_a_passing_comparison_can_become_a_baseline(self, simulated):
        assert "encode dumps" in stacks(simulated.new["test_encode encode"], "instructions")

    def test_a_failure_does_not_disturb_the_next_count(self, simulated):
        before, after = (
            side["test_encode encode"].values["instructions"] for side in (simulated.base, simulated.new)
        )
        assert after == pytest.approx(before, rel=0.002)

    def test_each_region_has_its_own_calls(self, simulated):
        outer, inner = (
            stacks(simulated.base[f"test_nested {r}"], "instructions") for r in ("outer", "inner")
        )
        assert {"test_nested encode", "test_nested leaf"} <= outer
        assert "test_nested leaf" in inner
        assert "test_nested encode" not in inner

    def test_a_wider_fixture_is_warm_in_the_profile_and_is_not_set_up_for_it(self, simulated):
        found = stacks(simulated.base["test_cold_again"], "instructions")
        assert "test_cold_again Lazy.get encode" in found
        assert "test_cold_again Lazy.get leaf" not in found
        assert simulated.events == ["up", "down"] * 2  # for the counts, and for the native check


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
@pytest.mark.slow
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


NOT_TO_BE_PROFILED = """
    import os, pytest
    from library import *

    pytestmark = pytest.mark.pmu(events="calls(getppid)", rounds=2, warmup=1)

    def is_profiled():
        return open("events.txt").read().split().count("tires") > 3

    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_once(): note("once")

    def test_tires():
        note("tires")
        assert not is_profiled(), "tired"

    def test_dies():
        if is_profiled(): os._exit(3)
"""


@pytest.mark.needs("breakpoints")
def test_a_profiling_run_that_fails_or_is_not_allowed_costs_only_the_profile(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", NOT_TO_BE_PROFILED)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=3)
    assert project.read("events.txt").split().count("once") == 1
    measured = by_name(project.path / "base.pmu")
    assert all(each.values == {"calls(getppid)": 0} and not each.profiles for each in measured.values())
    assert "AssertionError at test_it.py" in dict(measured["test_tires"].notes)["not-profiled"]
    assert "exited with status 3" in dict(measured["test_dies"].notes)["not-profiled"]
