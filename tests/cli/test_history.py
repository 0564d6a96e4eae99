import pytest

from pytest_pmu.report.trends import history_around
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import command, count, measured, saved

TEN_SMALL_STEPS = [round(1_000_000 * 1.003**step) for step in range(11)]


@pytest.fixture
def store(tmp_path):
    def run(*runs):
        for number, each in enumerate(runs):
            measurement = measured("a", each) if isinstance(each, int) else each
            revision = {"commit": f"c{number:06}", "subject": f"Change {number}"}
            saved(tmp_path / f"{number:04}.pmu", measurement, revision=revision)
        return tmp_path

    return run


def shifts(folder, *options):
    (series,) = command("history", folder, "--format", "json", *options).json["series"]
    return series["status"], [(shift["kind"], shift["from"], shift["to"]) for shift in series["shifts"]]


def test_ten_steps_that_each_pass_the_gate_are_flagged_as_drift(store):
    folder = store(*TEN_SMALL_STEPS)
    for number in range(10):
        assert command("diff", folder / f"{number:04}.pmu", folder / f"{number + 1:04}.pmu").status == 0
    assert shifts(folder) == ("drifting", [("drift", 0, 10)])
    for form in ("text", "markdown", "html"):
        out = command("history", folder, "--format", form).out
        assert "drift +3% from 0000.pmu [c000000 Change 0] to 0010.pmu [c000010 Change 10]" in out


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000, 1002, 998, 1001, 999, 1002], ("steady", [])),
        ([1000, 1000, 1050, 1050], ("stepped", [("step", 1, 2)])),
        ([1000, 900], ("improved", [("step", 0, 1)])),
        ([1000, 997, 994, 991], ("improved", [("drift", 0, 3)])),
        ([1000, 1000, 1000, 1003, 1006, 1100], ("drifting", [("drift", 2, 4), ("step", 4, 5)])),
        ([1000, 996, 992, 996, 1000], ("drifting", [("drift", 2, 4)])),
        ([0, 0, 5], ("stepped", [("step", 1, 2)])),
    ],
)
def test_steps_and_drift(store, values, expected):
    assert shifts(store(*values)) == expected


def test_movement_within_the_noise_is_neither(store):
    runs = (measured("a", readings=[count(value, noise=40)]) for value in (1000, 1030, 1000, 1020, 1035))
    assert shifts(store(*runs)) == ("steady", [])


def test_a_change_of_conditions_is_a_break_and_not_a_step(store):
    folder = store(1000, measured("a", 2000, conditions={"Python build": "other"}))
    assert shifts(folder) == ("steady", [("break", 0, 1)])
    out = command("history", folder).out
    assert "Python build differs" in out
    assert "+100%" not in out


def test_what_was_not_counted_is_a_gap(store):
    folder = store(1000, measured("a", readings=[count(None)]), 1000)
    assert command("history", folder, "--format", "json").json["series"][0]["values"] == [1000, None, 1000]
    assert "not counted in 1 session" in command("history", folder).out


def test_options_narrow_the_view(store):
    folder = store(*TEN_SMALL_STEPS)
    assert shifts(folder, "--last", "2") == shifts(folder, "--tolerance", "5%", "-k", "::a") == ("steady", [])
    for options in (("-k", "other"), ("--last", "0"), ("--tolerance", "instrucions=1%")):
        assert command("history", folder, *options).status == 2


def test_sessions_are_ordered_by_time_and_a_damaged_one_is_named(tmp_path):
    saved(tmp_path / "b.jsonl", measured("a", 1), created="2026-01-01T00:00:00Z")
    saved(tmp_path / "a.pmu", measured("a", 2), created="2026-01-02T00:00:00Z")
    (tmp_path / "c.pmu").write_bytes((tmp_path / "a.pmu").read_bytes()[:-3])
    outcome = command("history", tmp_path, "--format", "json")
    assert outcome.json["series"][0]["values"] == [1, 2]
    assert "c.pmu is damaged" in outcome.err


def test_no_sessions_is_an_error(tmp_path):
    for folder in (tmp_path, tmp_path / "none"):
        outcome = command("history", folder)
        assert outcome.status == 2
        assert "--pmu-record" in outcome.err


def test_a_figure_that_came_back_is_not_called_steady(store):
    folder = store(1000, 1200, 1000, 1200, 1000)
    assert shifts(folder)[0] == "recovered"
    for form in ("text", "markdown", "html"):
        assert "1 recovered" in command("history", folder, "--format", form).out
    assert (
        shifts(store(1000, 1200, 1000, 1200, 1000, measured("a", conditions={"libc": "musl"})))[0] == "steady"
    )


@pytest.fixture
def edited(tmp_path):
    """Both commits have a session of `a`, one before its edit and one after. Only edits measured `b`."""
    runs = [("c1", False, 1000), ("c1", True, 1200), ("c2", True, 1500), ("c2", False, 1000)]
    for number, (commit, dirty, value) in enumerate(runs):
        tests = [measured(name, value) for name in ("ab" if dirty else "a")]
        saved(tmp_path / f"{number:04}.pmu", *tests, revision={"commit": commit, "dirty": dirty})
    return tmp_path


def test_an_edit_gives_way_to_a_session_of_its_commit(edited):
    assert shifts(edited, "-k", "::a") == ("steady", [])
    assert shifts(edited, "-k", "::a", "--uncommitted")[0] == "recovered"
    assert command("history", edited, "--format", "json").json["left_out"] == ["0001.pmu", "0002.pmu"]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_edits_are_called_so_whether_shown_or_left_out(edited, form):
    out = command("history", edited, "--format", form).out
    assert "step +25% at 0002.pmu [uncommitted edits on c2]" in out
    assert "left out: uncommitted edits in 2 sessions" in out


def test_a_reports_chart_leaves_out_other_edits_than_its_own(edited):
    history = history_around(edited, read_session(edited / "0002.pmu"), None)
    assert history.series[0].values == {0: 1000, history.current: 1500, 3: 1000}
