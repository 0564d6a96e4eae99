"""What an acceptance covers, and that the line which a failure prints turns it green."""

from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.acceptance import check_acceptance
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.trailers import trailers_in
from pytest_pmu.model import Acceptance
from pytest_pmu.sessions.merging import merge
from tests.sessions.builders import command, count, measured, saved, session_of


def accepting(*texts):
    return tuple(Acceptance(text, "commit 1234567") for text in texts)


def judged(before, after, *texts, **fields):
    return judge(
        session_of(*before), session_of(*after, against="abc", acceptances=accepting(*texts), **fields)
    )


def pasted(outcome):
    return trailers_in("\n".join(outcome.to_accept))


def figures(test, values, **fields):
    return measured(test, readings=[count(value, name) for name, value in values.items()], **fields)


@pytest.mark.parametrize(
    ("texts", "verdict"),
    [
        (["test_a +30%"], "accepted"),
        (["test_a +300"], "accepted"),
        (["test_a +20%+100"], "accepted"),
        (["test_x.py::test_a instructions=+30%"], "accepted"),
        ([":: +30%"], "accepted"),
        (["test_a +10%", "test_a +30%"], "accepted"),
        (["test_a +29.9%"], "regressed"),
        (["test_a +20%", "test_x +20%"], "regressed"),
        (["test_a +50% instructions=+5%"], "regressed"),
        (["test_a instructions=-50%"], "regressed"),
        (["test_a syscalls=+50%"], "regressed"),
        (["not test_a +50%"], "regressed"),
        (["test_x.py::test +50%"], "regressed"),
    ],
)
def test_it_covers_what_it_says_and_no_more(texts, verdict):
    outcome = judged([measured("test_a", 1000)], [measured("test_a", 1300)], *texts)
    (row,) = outcome.comparison.rows
    assert (row.verdict, outcome.passed) == (verdict, verdict == "accepted")
    assert row.acceptance == (accepting(*texts)[-1] if verdict == "accepted" else None)


def test_an_amount_with_no_name_is_for_the_main_count_and_its_first_and_mean():
    names = ("bytecodes", "first(bytecodes)", "mean(bytecodes)", "branches", "sql queries")
    before, after = ([figures("test_a", dict.fromkeys(names, value))] for value in (10**6, 2 * 10**6))
    rows = judged(before, after, "test_a +100%").comparison.rows
    assert [row.name for row in rows if row.fails] == ["branches", "sql queries"]
    assert judged(before, after, 'test_a +100% branches=+1M "sql queries"=+100%').passed


def test_it_does_not_cover_a_figure_that_is_lost_or_not_comparable():
    for now in (
        measured("test_a", 1001, backend="perf"),
        measured("test_a", readings=[count(None, reason="no")]),
    ):
        outcome = judged([measured("test_a")], [now], "test_a +1000%")
        assert not outcome.passed and not outcome.to_accept


def test_a_rise_beyond_it_says_so():
    (row,) = judged([measured("test_a", 1000)], [measured("test_a", 1300)], "test_a +5%").comparison.rows
    assert [note.code for note in row.notes] == ["acceptance-exceeded"]


@pytest.mark.parametrize(
    "text",
    [
        *("", "test_a", "+5%", "test_a 5%", "test_a +5 %", "test_a +N%", "test_a -5%", "test_a +0.5"),
        *("test_a +1,5%", "test_a +5% +6%", "test_a +5% because", "test_a test_b +5%", "(test_a +5%"),
        *("test_a =+5%", "test_a +inf%", "a.py::test_a b.py::test_b +5%"),
    ],
)
def test_a_malformed_one_is_an_error_that_says_where_it_is(text):
    with pytest.raises(SpecError, match="commit 1234567"):
        check_acceptance(*accepting(text))


@pytest.mark.parametrize("text", ["test_b +5%", "test_a instrucions=+5%", "test_x.py::test_b[x [y] z] +5%"])
def test_one_that_matches_nothing_is_a_warning(text):
    outcome = judged([measured("test_a")], [measured("test_a")], text, "test_a +5%")
    assert outcome.passed
    assert [note.code for note in outcome.warnings] == ["acceptance-unmatched"]


def test_the_printed_line_is_one_for_all_red_tests_and_leaves_out_the_others():
    names = ("test_a", "test_a_too", "test_b[1]", "test_b[2]", "test_größe")
    before = [measured(name, 1000) for name in names]
    after = [measured(name, value) for name, value in zip(names, (1300, 1000, 1250, 1000, 1200), strict=True)]
    (text,) = pasted(judged(before, after))
    assert text == "test_x.py::test_a or test_x.py::test_b[1] or test_x.py::test_größe +33%"
    rows = judged(before, [measured(name, 1100) for name in names], text).comparison.rows
    assert [row.test for row in rows if row.fails] == ["test_x.py::test_a_too", "test_x.py::test_b[2]"]


def test_tests_that_rose_differently_get_no_room_from_each_other():
    def run(a, b, c, queries):
        readings = [count(c), count(queries, "queries")]
        return [measured("test_a", a), measured("test_b", b), measured("test_c", readings=readings)]

    before = run(1000, 1000, 1000, 1)
    texts = pasted(judged(before, run(2200, 1100, 800, 20)))
    assert len(texts) == 3 and judged(before, run(2200, 1100, 800, 20), *texts).passed
    rows = judged(before, run(2200, 1200, 1100, 20), *texts).comparison.rows
    assert [row.test for row in rows if row.fails] == ["test_x.py::test_b", "test_x.py::test_c"]


def test_a_long_line_names_the_functions_and_files_that_are_red_throughout():
    red = [f"a.py::test_{n}" for n in range(50)] + [f"b.py::test_all[{n}]" for n in range(50)]
    before = [measured(name, 1000) for name in (*red, "b.py::test_green")]
    after = [*(measured(name, 1100) for name in red), before[-1]]
    assert pasted(judged(before, after)) == ["a.py:: or b.py::test_all +11%"]


def test_hundreds_of_scattered_tests_get_several_lines():
    before = [measured(f"test_a[{n}]", 1000) for n in range(300)]
    after = [measured(f"test_a[{n}]", 1000 + n % 2 * 100) for n in range(300)]
    texts = pasted(judged(before, after))
    assert len(texts) == 2 and judged(before, after, *texts).passed


def test_the_printed_line_has_room_for_noise_and_for_figures_that_rise_from_zero():
    def run(instructions, calls, waited, rate):
        readings = [
            count(instructions, noise=2000),
            count(calls, "sql queries"),
            count(waited, "task-clock", kind="varying", unit="ns"),
            count(rate, "IPC", kind="metric"),
        ]
        return [measured("test_a", readings=readings, tolerances=("task-clock=50%+1ms", "IPC=-5%"))]

    before = run(100_000, 0, 2000, 2.0)
    texts = pasted(judged(before, run(103_000, 3, 10e6, 1.5)))
    assert judged(run(100_000, 0, 500, 2.0), run(104_900, 3, 14e6, 1.45), *texts).passed
    assert sum(row.fails for row in judged(before, run(106_000, 4, 20e6, 1.2), *texts).comparison.rows) == 4


def test_under_strict_it_covers_an_inconclusive_rise_too():
    before, after = [measured("test_a", readings=[count(1000, noise=30)])], [measured("test_a", 1020)]
    assert not judged(before, after).to_accept
    assert judged(before, after, *pasted(judged(before, after, strict=True)), strict=True).passed


PARAMETERS = st.lists(
    st.sampled_from([*"aA []()+-%=\"'\\#:é\n\t\xa0", " or ", " +5%", "::"]), max_size=6
).map("".join)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.dictionaries(
        PARAMETERS, st.tuples(st.integers(0, 10**9), st.integers(0, 10**9)), min_size=1, max_size=4
    )
)
def test_the_printed_lines_turn_any_ids_and_rises_green(cases):
    ids = {f"{'my tests/' * (len(name) == 1)}t.py::test_a[{name}]": pair for name, pair in cases.items()}
    before, after = ([measured(test, pair[side]) for test, pair in ids.items()] for side in (0, 1))
    texts = pasted(judged(before, after))
    for acceptance in accepting(*texts):
        check_acceptance(acceptance)
    outcome = judged(before, after, *texts)
    assert outcome.passed and not outcome.warnings


def test_a_saved_session_and_merged_shards_keep_it_for_diff(tmp_path):
    fields = {"against": "abc", "acceptances": accepting("test_a +30%")}
    base = saved(tmp_path / "base.pmu", measured("test_a", 1000), measured("test_b"))
    whole = merge({name: session_of(measured(name, 1000), **fields) for name in ("test_a", "test_b")})
    assert (whole.against, whole.acceptances) == tuple(fields.values())
    new = saved(tmp_path / "new.jsonl", measured("test_a", 1300), measured("test_b"), **fields)
    for form in ("text", "markdown", "json", "html"):
        result = command("diff", base, new, "--format", form)
        assert result.status == 0 and "test_a +30%" in result.out and "commit 1234567" in result.out


def test_a_baselines_own_acceptances_allow_nothing():
    base = replace(session_of(measured("test_a", 1000)), acceptances=accepting("test_a +30%"))
    assert not judge(base, session_of(measured("test_a", 1100))).passed
