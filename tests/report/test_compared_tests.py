import json

import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Status
from pytest_pmu.report.compared_tests import compared_tests
from pytest_pmu.report.files import render
from pytest_pmu.report.summary import headline
from pytest_pmu.report.table import Terminal
from pytest_pmu.report.terminal import comparison_lines
from pytest_pmu.report.trends import history_around
from pytest_pmu.sessions.reader import read_session
from tests.report.comparisons import accepting, compared, with_extras, with_lines
from tests.sessions.builders import command, count, measured, saved, session_of


@pytest.mark.parametrize(
    ("instructions", "memory", "status", "figures"),
    [
        (100_000, 1_100_000, "unchanged", ["instructions"]),
        (200_000, 2_100_000, "regressed", ["instructions", "peak-memory"]),
        (101_000, 9_000_000, "regressed", ["peak-memory", "instructions"]),
        (2000, 2_000_000, "regressed", ["peak-memory"]),
        (100_000, 1000, "improved", ["peak-memory"]),
    ],
)
def test_the_worst_figure_stands_for_the_test(instructions, memory, status, figures):
    outcome = compared([with_extras("a")], [with_extras("a", instructions, memory)])
    (test,) = compared_tests(outcome)
    assert [row.name for row in (test.rows[0], *test.also_moved)] == figures
    assert headline(outcome)[1] == f"1 {status}"


def test_an_added_figure_does_not_make_its_test_new():
    more = measured("a", readings=[count(5, "branches"), count(1000)])
    for new in (more, with_extras("a", 1000)):
        assert headline(compared([measured("a")], [new]))[1] == "1 unchanged"


def test_a_test_that_the_baseline_could_not_run_is_not_new():
    base = session_of(measured("a"), statuses={"test_x.py::b": Status("unrunnable", "it did not build")})
    outcome = judge(base, session_of(measured("a"), measured("b")))
    assert headline(outcome) == ("Gate failed", "1 test not compared, 1 unchanged")
    row = json.loads(render(outcome, "json"))["rows"][0]
    assert (row["verdict"], row["reason"]) == ("not-comparable", "it did not build")
    assert "not-comparable" in "".join(comparison_lines(outcome, Terminal(200, colour=False)))


def test_json_has_the_acceptance_and_the_text_of_lines():
    document = json.loads(render(accepting(), "json"))
    assert document["rows"][1]["acceptance"] == {"text": "test_a +20%", "origin": "commit 3f2a9c1"}
    assert document["to_accept"][0].startswith("Pmu-Accept: ") and len(document["warnings"]) == 1
    document = json.loads(render(compared([with_lines("a", {})], [with_lines("a", {2: 900})]), "json"))
    assert document["rows"][0]["culprits"][0]["lines"] == [{"line": 2, "delta": 800, "text": "step_2(text)"}]


@pytest.mark.parametrize(
    ("values", "status"),
    [
        ([1000, 1004, 1008, 1010, 2], "improved"),
        ([1000, 1100, 1000], "recovered"),
        ([1000, 1100, 900], "improved"),
        ([1000, 1100, 1050], "stepped"),
        ([1000, 500, 550], "stepped"),
        ([1000, 1004, 1008, 900, 2000], "stepped"),
        ([1000, 1008, 1004, 1000], "recovered"),
    ],
)
def test_a_history_says_where_a_figure_stands_today(tmp_path, values, status):
    for number, value in enumerate(values):
        saved(tmp_path / f"{number:04}.pmu", measured("a", value))
    assert command("history", tmp_path, "--format", "json").json["series"][0]["status"] == status


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_history_lists_tests(tmp_path, form):
    for number, memory in enumerate((1_000_000, 9_000_000)):
        revision = {"commit": f"c{number:06}", "tag": f"v1.{number}"}
        saved(
            tmp_path / f"{number:04}.pmu",
            with_extras("a"),
            with_extras("b", memory=memory),
            revision=revision,
        )
    out = command("history", tmp_path, "--format", form).out
    assert "2 tests over 2 sessions: 1 stepped, 1 steady" in out
    assert "step +800% at 0001.pmu [v1.1 c000001]" in out
    assert out.count("instructions") == 1 and "syscalls" not in out


def test_a_chart_includes_its_own_session_however_old(tmp_path):
    paths = [saved(tmp_path / f"{number:04}.pmu", measured("a", 1000 + number)) for number in range(45)]
    history = history_around(tmp_path, read_session(paths[2]), read_session(paths[1]))
    assert (history.baseline, history.current, len(history.sessions)) == (1, 2, 13)


def test_a_history_does_not_repeat_a_step_for_each_figure_that_includes_it(tmp_path):
    for number, value in enumerate((1_000_000, 3_000_000)):
        first = count(value + 500, "first(instructions)", kind="varying", incidental=True, extra=True)
        readings = [count(value), first]
        saved(tmp_path / f"{number:04}.pmu", measured("a", readings=readings))
    series = command("history", tmp_path, "--format", "json").json["series"]
    assert [(each["name"], each["status"]) for each in series] == [
        ("instructions", "stepped"),
        ("first(instructions)", "not gated"),
    ]
