"""The run's one outcome, on made-up sessions."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.ruling import Bounds, Policy, rule
from pytest_pmu.model import Acceptance, Note, Status
from pytest_pmu.plugin.failures import gate_failures
from tests.sessions.builders import command, count, measured, saved, session_of

ERROR = Note("pytest-failed", "pytest exits with status 2")


def in_baseline(name, region=None):
    return [measured(name, region=region, readings=[count(1000, noise=30)])]


def now(value=1000, **fields):
    return lambda name: [measured(name, value, **fields)]


def absent(name):
    return []


# What the baseline has, what the run has, the run's status, the account, and when it is red.
HISTORIES = {
    "unchanged": (in_baseline, now(), None, "compared", "never"),
    "improved": (in_baseline, now(500), None, "compared", "never"),
    "regressed": (in_baseline, now(2000), None, "compared", "always"),
    "inconclusive": (in_baseline, now(1020), None, "compared", "strict"),
    "cached": (in_baseline, now(cached=True), None, "compared", "strict"),
    "lazy": (in_baseline, now(notes=(Note("lazy-result", "any words"),)), None, "compared", "strict"),
    "new": (absent, now(), None, "new", "never"),
    "removed": (in_baseline, absent, None, "uncompared", "unless excused"),
    "deselected": (in_baseline, absent, "deselected", "deselected", "never"),
    "raised": (in_baseline, absent, "failed", "uncompared", "always"),
    "new and raised": (absent, absent, "failed", "uncompared", "always"),
    "broke a bound": (in_baseline, now(), "failed", "uncompared", "always"),
    "skipped": (in_baseline, absent, "skipped", "uncompared", "unless excused"),
    "new and skipped": (absent, absent, "skipped", "not_gated", "never"),
    "lost its marker": (in_baseline, absent, "unmarked", "uncompared", "unless excused"),
    "swapped its region": (
        lambda name: in_baseline(name, "one"),
        lambda name: now(region="two")(name) + now(region="three")(name),
        None,
        "uncompared",
        "unless excused",
    ),
    "lost a figure": (
        lambda name: [measured(name, readings=[count(1000), count(9, "branches")])],
        now(),
        None,
        "uncompared",
        "unless excused",
    ),
    "runs only once": (
        lambda name: [measured(name, readings=[count(1000, first=2000)], warmup=8)],
        now(readings=[count(2000, first=2000, rounds=(2000,))], warmup=0),
        None,
        "uncompared",
        "unless excused",
    ),
    "other back end": (in_baseline, now(backend="perf"), None, "uncompared", "always"),
    "other figure": (in_baseline, now(readings=[count(9, "bytecodes")]), None, "uncompared", "always"),
    "not counted": (in_baseline, now(readings=[count(None, reason="no")]), None, "uncompared", "always"),
    "unrunnable on the revision": (None, now(), None, "uncompared", "unless excused"),
}


def sessions(histories, **fields):
    base, new, base_statuses, statuses = [], [], {}, {}
    for number, history in enumerate(histories):
        test, (was, is_now, status, _, _) = f"test_x.py::t{number}", HISTORIES[history]
        base += was(test) if was else []
        new += is_now(test)
        if was is None:
            base_statuses[test] = Status("unrunnable", "ImportError")
        if status:
            statuses[test] = Status(status, "the cause")
    return session_of(*base, statuses=base_statuses), session_of(*new, statuses=statuses, **fields)


def is_red(history, strict):
    return HISTORIES[history][4] not in (("never",) if strict else ("never", "strict"))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("history", HISTORIES)
def test_each_test_is_in_one_account_and_red_when_it_must_be(history, strict):
    base, new = sessions([history, "unchanged"])
    outcome = judge(base, new, strict=strict)
    assert outcome.verdict == ("failed" if is_red(history, strict) else "passed")
    accounts = {name: getattr(outcome.accounts, name) for name in outcome.accounts.__slots__}
    accounts["uncompared"] = [each.test for each in accounts["uncompared"]]
    assert [name for name, tests in accounts.items() if "test_x.py::t0" in tests] == [HISTORIES[history][3]]
    assert (
        judge(base, session_of(*new.measurements, statuses=new.statuses, strict=strict)).verdict
        == outcome.verdict
    )


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "history", [name for name, each in HISTORIES.items() if each[1]("a") and not each[2]]
)
def test_pytest_is_told_what_the_judge_will_find(history, strict):
    base, new = sessions([history], strict=strict)
    ruling = rule(new.measurements, Bounds((), ()), Policy(strict=strict), marked=True)
    fails = bool(ruling and ruling.action == "fail") or bool(gate_failures(judge(base, new), None))
    assert fails == is_red(history, strict)


@pytest.mark.parametrize("history", HISTORIES)
def test_the_printed_line_excuses_a_test_that_leaves_and_nothing_else(history):
    def excused_by(text):
        return judge(*sessions([history, "unchanged"], acceptances=(Acceptance(text, "--pmu-accept"),)))

    may_leave, outcome = HISTORIES[history][4] == "unless excused", judge(*sessions([history, "unchanged"]))
    assert outcome.to_accept == ("Pmu-Accept: test_x.py::t0 not-compared",) * may_leave
    assert set(outcome.to_accept) <= set(gate_failures(outcome, None).get("test_x.py::t0", ()))
    assert excused_by("test_x.py::t0 not-compared").passed == (HISTORIES[history][4] != "always")
    if may_leave:
        assert not excused_by("test_x.py::t1 not-compared").passed
        assert not excused_by("test_x.py::t0 +1000%").passed


def test_a_test_that_both_sides_skip_is_green():
    skipped = {"test_x.py::other": Status("skipped", "not here")}
    session = session_of(measured("steady"), statuses=skipped)
    assert judge(session, session, strict=True).passed


def cases(*sizes, dearer=None):
    """Of one test whose ids are numbers, as those of lists are."""
    return session_of(
        *(
            measured(f"t[xs{place}]", size * (2 if size == dearer else 1), parameters=str(size))
            for place, size in enumerate(sizes)
        )
    )


@pytest.mark.parametrize(
    ("new", "verdicts"),
    [
        (cases(9000, 100, 500), ["new", "unchanged", "unchanged"]),
        (cases(500, 100), ["unchanged", "unchanged"]),
        (cases(9000, 100, 500, dearer=100), ["new", "regressed", "unchanged"]),
        (cases(500), ["unchanged", "missing"]),
    ],
    ids=["inserted", "swapped", "inserted and dearer", "removed"],
)
def test_a_case_is_compared_with_the_one_that_had_its_parameters(new, verdicts):
    outcome = judge(cases(100, 500), new)
    assert [row.verdict for row in outcome.comparison.rows] == verdicts
    assert outcome.passed == {"regressed", "missing"}.isdisjoint(verdicts)


def test_a_deselected_test_has_no_row_and_a_removed_one_is_missing():
    outcome = judge(*sessions(["deselected", "removed", "unchanged"]))
    assert [(row.test[-2:], row.verdict) for row in outcome.comparison.rows] == [
        ("t1", "missing"),
        ("t2", "unchanged"),
    ]


def test_without_a_baseline_only_the_runs_own_failures_count():
    assert judge(None, sessions(["new", "new and skipped"])[1]).passed
    assert not judge(None, sessions(["new", "new and raised"])[1]).passed
    assert not judge(None, sessions(["new"], errors=(ERROR,))[1]).passed


def test_comparing_nothing_is_not_passing():
    assert judge(*sessions(["new", "deselected"])).verdict == "nothing compared"


@seed(11)
@settings(max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    histories=st.lists(st.sampled_from(list(HISTORIES)), max_size=4),
    strict=st.sampled_from(["no", "in the run", "in diff"]),
    errors=st.sampled_from([(), (), (), (ERROR,)]),
    generous=st.booleans(),
    suffix=st.sampled_from([".pmu", ".jsonl"]),
)
def test_every_face_gives_the_same_answer(tmp_path, histories, strict, errors, generous, suffix):
    fields = {"errors": errors, "strict": strict == "in the run", "tolerances": ("200%",) if generous else ()}
    base, new = sessions(histories, **fields)
    forgiven = {"regressed", "inconclusive"} if generous else set()
    red = bool(errors) or any(is_red(each, strict != "no") for each in set(histories) - forgiven)
    compared = any(HISTORIES[each][3] == "compared" for each in histories)
    outcome = judge(base, new, strict=strict == "in diff")
    assert outcome.passed == (compared and not red)

    paths = (
        saved(tmp_path / f"base{suffix}", *base.measurements, statuses=base.statuses),
        saved(tmp_path / f"new{suffix}", *new.measurements, statuses=new.statuses, **fields),
    )
    options = ["--strict"] * (strict == "in diff")
    said = {
        form: command("diff", *paths, *options, "--format", form)
        for form in ("text", "json", "markdown", "html")
    }
    status, title, sign = {
        "passed": (0, "Gate passed", "✅"),
        "failed": (1, "Gate failed", "❌"),
        "nothing compared": (2, "Nothing was compared", "⚠️"),
    }[outcome.verdict]
    assert {each.status for each in said.values()} == {status}
    assert said["text"].out.splitlines()[-1].startswith(title)
    assert said["markdown"].out.startswith(f"### {sign} {title}")
    page = json.loads(re.search(r'application/json"[^>]*>(.*?)</script>', said["html"].out)[1])
    assert (page["outcome"], page["title"], said["json"].json["outcome"]) == (
        outcome.verdict,
        title,
        outcome.verdict,
    )
    uncompared = [list(each) for each in outcome.accounts.uncompared]
    assert (
        page["uncompared"]
        == [list(each.values()) for each in said["json"].json["not_compared"]]
        == uncompared
    )
    assert sum(said["json"].json["tests"].values()) == len(histories)
    if uncompared:  # before any row
        assert said["text"].out.splitlines()[2].startswith(f"not compared: {uncompared[0][0]}")
        assert uncompared[0][0] in said["markdown"].out.split("\n\n")[2]
