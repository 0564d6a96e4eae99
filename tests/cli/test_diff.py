import pytest

from pytest_pmu.model import Status
from tests.sessions.builders import command, count, measured, profile_of, saved


@pytest.fixture
def diff(tmp_path):
    def run(base, new, *options, **fields):
        paths = saved(tmp_path / "base.jsonl", *base), saved(tmp_path / "new.pmu", *new, **fields)
        return command("diff", *paths, *options)

    return run


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
@pytest.mark.parametrize(
    ("new", "status"),
    [
        (measured("a", 1004), 0),
        (measured("a", 900), 0),
        (measured("a", 1010), 1),
        (measured("a", backend="perf"), 1),
        (measured("a", readings=[count(None, reason="no PMU")]), 1),
        (measured("other"), 1),
    ],
)
def test_the_exit_status_is_the_verdict(diff, form, new, status):
    outcome = diff([measured("a")], [new], "--format", form)
    assert outcome.status == status
    assert "nothing was compared" not in outcome.err


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
def test_a_run_that_selects_none_of_the_baselines_tests_gives_no_answer(diff, form):
    left_out = {"test_x.py::a": Status("deselected")}
    outcome = diff([measured("a")], [measured("other")], "--format", form, statuses=left_out)
    assert outcome.status == 2 and "nothing was compared" in outcome.err


def test_only_gated_figures_are_rows_and_count_as_compared(diff):
    def run(cycles):
        return [measured("a", readings=[count(cycles, "cycles", kind="varying")])]

    outcome = diff(run(100), run(200), "--format", "json")
    assert (outcome.status, outcome.json["rows"], outcome.json["reported"][0]["change"]) == (2, [], 1.0)
    assert diff(run(100), run(200), "--tolerance", "cycles=50%").status == 1


def test_the_option_beats_the_tolerance_of_the_run(diff):
    base, new = [measured("a")], [measured("a", 1020)]
    assert diff(base, new, tolerances=("5%",)).status == 0
    assert diff(base, new, "--tolerance", "1 %", tolerances=("5%",)).status == 1
    assert diff(base, new, "--tolerance", "0,5%").status == 2


def test_culprits_are_in_the_text_and_the_json(diff):
    def run(parse):
        profile = profile_of({"test;parse": parse, "test;libc.memcpy": 400})
        return [measured("a", readings=[count(parse + 400, noise=1)], profiles=(profile,))]

    assert "+100  parse   src/lib.py:1" in diff(run(600), run(700)).out
    (row,) = diff(run(600), run(700), "--format", "json").json["rows"]
    keys = ("test", "region", "name", "base", "new", "change", "noise", "verdict")
    assert [row[key] for key in keys] == [
        "test_x.py::a",
        None,
        "instructions",
        1000,
        1100,
        0.1,
        0.001,
        "regressed",
    ]
    (culprit,) = row["culprits"]
    assert [culprit[key] for key in ("function", "file", "line", "delta")] == ["parse", "src/lib.py", 1, 100]


@pytest.mark.parametrize(
    ("new", "objection"),
    [
        (measured("a", 1020), "instructions is inconclusive in test_x.py::a"),
        (measured("a", cached=True), "test_x.py::a is cached"),
        (measured("a", readings=[count(1000), count(None, "branches")]), "branches was not counted"),
    ],
)
def test_strict_fails_what_would_pass_with_a_doubt(diff, new, objection):
    base = [measured("a", readings=[count(1000, noise=30)])]
    assert diff(base, [new]).status == 0
    for form in ("text", "json", "markdown", "html"):
        outcome = diff(base, [new], "--strict", "--format", form)
        assert outcome.status == 1
        assert objection in outcome.out.replace("`", "")
        assert "Gate passed" not in outcome.out


def test_a_pass_on_a_run_that_failed_says_so(diff):
    assert "did not pass" in diff([measured("a")], [measured("a")], passed=False).out
