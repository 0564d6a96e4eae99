import pytest

from pytest_pmu.model import UNREACHED, Frame, Line, Profile, Status
from pytest_pmu.report.trends import history_around
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import command, count, measured, saved
from tests.support.project import Project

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
        assert "drift +3% from 0001.pmu [c000001 Change 1] to 0010.pmu [c000010 Change 10]" in out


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
        ([1000], ("measured once", [])),
        ([1000, 1003, 1006, 1009, 1012, 1012, 1012], ("drifting", [("drift", 0, 4)])),
        ([1000, 1000, 1000, 997, 994, 994], ("improved", [("drift", 2, 4)])),
        ([1000, 1003, 1006, 1006, 1100], ("drifting", [("drift", 0, 2), ("step", 3, 4)])),
        ([99_990, 100_010, 100_000, 100_300, 100_600, 100_590, 100_620], ("drifting", [("drift", 2, 4)])),
        ([100_000, 100_480, 100_530, 100_530], ("drifting", [("drift", 0, 2)])),
    ],
)
def test_steps_and_drift(store, values, expected):
    assert shifts(store(*values)) == expected


def test_movement_within_the_noise_is_neither(store):
    runs = (measured("a", readings=[count(value, noise=40)]) for value in (1000, 1030, 1000, 1020, 1035))
    assert shifts(store(*runs)) == ("steady", [])


def test_a_change_of_conditions_is_a_break_and_not_a_step(store):
    folder = store(1000, measured("a", 2000, conditions={"Python build": "other"}))
    assert shifts(folder) == ("measured once", [("break", 0, 1)])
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
    after_a_break = [measured("a", conditions={"libc": "musl"})] * 2
    assert shifts(store(1000, 1200, 1000, 1200, 1000, *after_a_break))[0] == "steady"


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


def record(folder, *sessions):
    """Each is a list of measurements, which may end with a dict of the session's other fields."""
    for number, items in enumerate(sessions):
        fields = items[-1] if isinstance(items[-1], dict) else {}
        revision = {"commit": f"c{number}", "date": f"2026-03-0{number + 1}T00:00:00+00:00"}
        measurements = (each for each in items if each is not fields)
        saved(folder / f"{number:04}.pmu", *measurements, revision=revision, **fields)
    series = command("history", folder, "--format", "json").json["series"]
    return {each["test"].partition("::")[2]: each for each in series}


FAILED = Status("failed", "KeyError: 'hunter2'", brief="KeyError at cart.py:12")
LAST = "last measured at c1 (2026-03-02)"


@pytest.mark.parametrize(
    ("latest", "status", "notes"),
    [
        ({"test_x.py::a": FAILED}, "failing", [f"{LAST}: 2,000", "failed at c2: KeyError at cart.py:12"]),
        ({"test_x.py::": FAILED}, "failing", [f"{LAST}: 2,000", "failed at c2: KeyError at cart.py:12"]),
        (
            {"test_x.py::a": Status("skipped", "slow")},
            "not measured",
            [f"{LAST}: 2,000", "skipped at c2: slow"],
        ),
        ({}, "not measured", [f"{LAST}: 2,000"]),
        ({"test_x.py::a": Status("deselected")}, "stepped", [LAST]),
        ({"test_x.py::a": UNREACHED}, "stepped", [LAST]),
    ],
)
def test_a_test_that_the_latest_session_lacks_says_when_it_was_last_measured(tmp_path, latest, status, notes):
    other = measured("test_y.py::b", 5)
    runs = [measured("a"), other], [measured("a", 2000), other], [other, {"statuses": latest}]
    series = record(tmp_path, *runs)["a"]
    assert (series["status"], series["notes"], series["last_measured"]) == (status, notes, 1)
    for form in ("text", "markdown", "html"):
        out = command("history", tmp_path, "--format", form, columns=400).out
        assert all(note in out for note in notes) and "hunter2" not in out


def test_a_test_that_passes_again_is_no_longer_failing_and_its_step_is_not_pinned_on_one_commit(tmp_path):
    failing = [measured("b", 5), {"statuses": {"test_x.py::a": FAILED}}]
    series = record(tmp_path, [measured("a"), measured("b", 5)], failing, [measured("a", 2000)])["a"]
    assert (series["status"], series["notes"]) == ("stepped", [])
    assert "step +100% somewhere from 0001.pmu [c1] to 0002.pmu [c2]" in command("history", tmp_path).out


def test_a_figure_that_is_no_longer_counted_does_not_stand_for_its_test(tmp_path):
    in_python = [[measured("a", readings=[count(value, "bytecodes")])] for value in (10, 20)]
    record(tmp_path, *in_python, [measured("a")], [measured("a")])
    assert "1 test over 4 sessions: 1 steady" in command("history", tmp_path).out


def test_an_unmarked_test_can_have_a_break(tmp_path):
    runs = ([measured("a", evidence=True, conditions={"libc": name})] for name in ("glibc", "musl"))
    assert record(tmp_path, *runs)["a"]["shifts"][0]["kind"] == "break"


def test_a_rise_from_zero_is_the_largest(tmp_path):
    assert list(
        record(tmp_path, [measured("a"), measured("b", 0)], [measured("a", 9000), measured("b", 5)])
    ) == [
        "b",
        "a",
    ]


def test_accepting_into_a_numbered_baseline_does_not_move_the_step_to_its_commit(store):
    folder = store(1000, 1000, 2000)
    assert command("accept", folder / "0001.pmu", folder / "0002.pmu").status == 0
    assert command("diff", folder / "0001.pmu", folder / "0002.pmu").status == 0
    assert shifts(folder) == ("stepped", [("step", 0, 2)])


@pytest.mark.parametrize(
    ("before", "after", "is_followed"),
    [
        (measured("a"), measured("b"), True),
        (measured("a"), measured("b", 1003), False),
        (measured("a", region="parse"), measured("b", 1003, region="parse"), True),
        (measured("a", region="parse"), measured("b", 9000, region="parse"), False),
        (measured("a", region="parse"), measured("b", region="render"), False),
        (measured("a", region="parse"), measured("test_y.py::a", 9000, region="parse"), True),
        (measured("a", region="parse"), measured("test_y.py::a", 9000, region="render"), False),
        (measured("a", region="parse"), measured("a", 9000, region="parse_all"), True),
    ],
)
def test_a_test_is_followed_to_a_new_id_only_on_evidence(tmp_path, before, after, is_followed):
    record(tmp_path, [before], [after])
    series = command("history", tmp_path, "--format", "json").json["series"]
    assert len(series) == (1 if is_followed else 2)


def test_a_test_is_not_taken_for_one_that_still_exists_or_for_one_of_two_alike(tmp_path):
    deselected = {"statuses": {"test_x.py::a": Status("deselected")}}
    assert len(record(tmp_path, [measured("a")], [measured("b"), deselected])) == 2
    assert len(record(tmp_path, [measured("a")], [measured("b"), measured("c")])) == 3
    for number, test in enumerate("ab"):
        saved(tmp_path / f"{number:04}.pmu", measured(test), revision={"commit": "c0"})
    assert len(command("history", tmp_path, "--format", "json").json["series"]) == 2


def test_cases_that_an_inserted_one_renumbers_keep_their_histories(tmp_path):
    def cases(*sizes):
        return [measured(f"a[n{at}]", size, parameters=str(size)) for at, size in enumerate(sizes)]

    series = record(tmp_path, cases(100, 200), cases(50, 100, 200))
    values = {test: each["values"] for test, each in series.items()}
    assert values == {"a[n0]": [None, 50], "a[n1]": [100, 100], "a[n2]": [200, 200]}


def test_a_report_charts_a_test_that_a_later_session_renames(tmp_path):
    record(tmp_path, [measured("a")], [measured("a")], [measured("b")])
    assert '"values":[1000,1000,1000]' in command("show", tmp_path / "0001.pmu", "--format", "html").out


def test_a_test_with_the_same_lines_is_followed_though_it_became_slower(tmp_path):
    def run(name, cost, checksum):
        frame = Frame(name, file="test_x.py", line=1, own=True)
        lines = {(name, "test_x.py"): (Line(1, 0, 0, len(name)), Line(2, cost, cost, checksum))}
        return measured(name, cost, profiles=(Profile("instructions", {(frame,): cost}, lines=lines),))

    series = record(
        tmp_path, [run("old", 100, 1), run("gone", 200, 2)], [run("renamed", 300, 1), run("added", 400, 3)]
    )
    statuses = {test: each["status"] for test, each in series.items()}
    assert statuses == {"renamed": "stepped", "added": "measured once", "gone": "not measured"}


@pytest.mark.slow
def test_real_tests_are_followed_when_they_are_renamed_or_moved(tmp_path):
    project = Project(tmp_path)
    source = """
        import pytest
        from library import work

        @pytest.mark.pmu
        def test_{}(): work(100)

        def test_moved(pmu): pmu(work, {})

        @pytest.mark.pmu
        def test_{}(): work({})
    """
    project.write("library.py", "def work(turns):\n    for _ in range(turns): pass")
    for file, *words in (("test_a.py", "old", 300, "gone", 7), ("test_b.py", "new", 600, "added", 900)):
        project.write(file, source.format(*words))
        project.pytest("--pmu-backend=python", "--pmu-also=none", "--pmu-record").expect(0)
        (tmp_path / file).unlink()
    series = command("history", tmp_path / ".pmu", "--format", "json").json["series"]
    assert {each["test"]: (each["status"], each["earlier_ids"]) for each in series} == {
        "test_b.py::test_new": ("steady", ["test_a.py::test_old"]),
        "test_b.py::test_moved": ("stepped", ["test_a.py::test_moved"]),
        "test_b.py::test_added": ("measured once", []),
        "test_a.py::test_gone": ("not measured", []),
    }
    out = command("history", tmp_path / ".pmu", "-k", "test_old").out
    assert "test_b.py::test_new" in out and "renamed from test_a.py::test_old at 0002.pmu" in out
