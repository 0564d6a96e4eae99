"""The verdicts on extra figures, from made-up measurements."""

from dataclasses import replace

import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.events.extras import COLLECTOR_OFF, TOLERANCES, checked_names
from pytest_pmu.gate.compare import lost_figures
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.noise import over_rounds
from pytest_pmu.model import Frame, Measurement, Note, Profile, Reading, Session

MS, MB = 10**6, 10**6
FIRST, MEAN = "first(instructions)", "mean(instructions)"


def side(name=None, value=None, *, work=1_000_000, after="", digest=1, cold=False, named=False, **more):
    main = Reading("instructions", work, kind="exact", rounds=(work,) * (1 if cold else 3), first=work)
    extra = [Reading(name, value, incidental=not named, extra=not named, **more)] if name else []
    profile = Profile("instructions", {(Frame("f", file="f.py", own=True, digest=digest),): work})
    measurement = Measurement(
        "t", None, "valgrind", (main, *extra), warmup=0 if cold else 8, preceded_by=after, profiles=(profile,)
    )
    return Session({}, (measurement,))


def result(base, new, *tolerances):
    """The extra figure's verdict. Strictness must never fail on one that is not red."""
    outcome = judge(base, new, tolerances, strict=True)
    main, row = outcome.comparison.rows
    assert outcome.passed == (not main.fails and not row.fails) or not row.extra
    return row.verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (10 * MB, 12 * MB, "unchanged"),
        (10 * MB, 13 * MB, "regressed"),
        (10 * MB, 5 * MB, "improved"),
        (1_000, 200_000, "unchanged"),
        (0, 300_000, "regressed"),
    ],
)
def test_a_figure_has_a_share_and_a_slack(before, after, verdict):
    assert result(side("peak-memory", before), side("peak-memory", after)) == verdict


@pytest.mark.parametrize(
    ("tolerance", "verdict"),
    [("0.1%", "regressed"), ("100", "regressed"), ("60%", "unchanged"), ("peak-memory=6MB", "unchanged")],
)
def test_a_bare_tolerance_can_widen_it(tolerance, verdict):
    assert result(side("peak-memory", 10 * MB), side("peak-memory", 15 * MB), tolerance) == verdict


def test_only_a_tolerance_that_names_it_can_narrow_it():
    sides = side("peak-memory", 10 * MB), side("peak-memory", 11 * MB)
    assert (result(*sides, "1%"), result(*sides, "peak-memory=1%+1KiB")) == ("unchanged", "regressed")


@pytest.mark.parametrize("name", [FIRST, MEAN, "estimated-cycles"])
def test_what_only_follows_the_count_of_work_is_left_to_that(name):
    base = side(name, 1_200_000)
    assert result(base, side(name, 3_300_000, work=3_000_000), "instructions=300%") is None
    assert result(base, side(name, 9_000_000, work=3_000_000), "instructions=300%") == "regressed"
    assert result(base, side(name, 60_000, work=50_000)) is None
    assert result(base, side(name, 3_000_000, work=100_000)) == "regressed"


@pytest.mark.parametrize("name", [FIRST, MEAN, "gc-instructions", "peak-memory"])
@pytest.mark.parametrize("digest", [1, 2], ids=["unedited", "edited"])
def test_a_rise_is_red_whether_or_not_a_function_was_edited(name, digest):
    assert result(side(name, 2_000_000), side(name, 9_000_000, digest=digest)) == "regressed"


@pytest.mark.parametrize("named", [False, True])
def test_a_first_run_that_an_earlier_release_took_after_other_tests_is_not_compared_if_it_moved(named):
    old = side(FIRST, 2_000_000, after="a", named=named)
    assert judge(old, side(FIRST, 2_000_000, named=named)).passed
    outcome = judge(old, side(FIRST, 9_000_000, named=named))
    (test,) = outcome.accounts.uncompared
    assert "after other tests" in test.cause and outcome.comparison.rows[1].verdict != "regressed"


def test_a_new_or_dearer_call_of_gc_collect_is_red():
    for before in (0, 30 * MB):
        assert result(side("gc-instructions", before), side("gc-instructions", 90 * MB)) == "regressed"


def test_fewer_instructions_with_more_estimated_cycles_are_not_improved():
    def of_instructions(cycles):
        sides = side("estimated-cycles", 2_000_000), side("estimated-cycles", cycles, work=700_000)
        return judge(*sides).comparison.rows[0].verdict

    assert (of_instructions(2_500_000), of_instructions(1_700_000)) == ("unchanged", "improved")


def test_a_named_wait_that_load_may_explain_is_inconclusive_instead():
    sides = side("blocked-time", MS, named=True), side("blocked-time", 5 * MS, named=True)
    assert result(*sides) == "inconclusive"


@pytest.mark.parametrize(
    ("asked", "fivefold", "twentyfold"),
    [(0, "unchanged", "unchanged"), (4 * MS, "regressed", "regressed"), (None, "unchanged", "regressed")],
)
def test_waiting_fails_only_where_a_busy_machine_cannot_explain_it(asked, fivefold, twentyfold):
    base = side("blocked-time", MS, raw=None if asked is None else 0)
    assert result(base, side("blocked-time", 5 * MS, raw=asked)) == fivefold
    assert result(base, side("blocked-time", 20 * MS, raw=asked)) == twentyfold


def test_a_round_that_was_held_up_does_not_hide_a_later_sleep():
    rounds = [Reading("blocked-time", value, unit="ns") for value in (0, 35 * MS, 0)]
    figure = over_rounds(rounds, rounds[0], gauge=True)
    assert (figure.value, figure.noise) == (0, 0)


def test_a_round_whose_sleep_was_cut_short_is_not_believed():
    def figure(*values):
        rounds = [Reading("blocked-time", value, unit="ns", raw=value) for value in values]
        return over_rounds(rounds, rounds[0], gauge=True)

    assert (figure(MS, 0, MS).value, figure(0, 3 * MS).value) == (MS, 3 * MS)
    assert (figure(0, 0, MS).value, figure(0, 0, MS).noise) == (0, MS)


@pytest.mark.parametrize("asked", [True, False])
def test_a_short_sleep_counts_as_it_comes_and_as_it_goes(asked):
    def sleeping(time):
        return side("blocked-time", time, raw=time if asked else None)

    assert result(sleeping(0), sleeping(2 * MS)) == "regressed"
    assert result(sleeping(2 * MS), sleeping(0)) == ("improved" if asked else "unchanged")


def test_a_peak_is_compared_without_the_collector_if_one_side_had_no_time_for_it():
    long = side("peak-memory", 10 * MB, encoding=COLLECTOR_OFF)
    assert result(long, side("peak-memory", MB, raw=10 * MB)) == "unchanged"
    assert result(long, side("peak-memory", 90 * MB, raw=90 * MB)) == "regressed"
    assert result(side("peak-memory", MB, raw=2 * MB), long) == "regressed"


def test_a_new_wait_in_a_test_that_runs_once_is_red():
    assert result(side("blocked-time", 0, cold=True), side("blocked-time", 9 * MS, cold=True)) == "regressed"


def test_occasional_work_does_not_excuse_itself_by_its_noise():
    assert result(side(MEAN, 1_000_000), side(MEAN, 2_000_000, noise=2_000_000)) == "regressed"
    assert result(side(MEAN, 1_000_000, noise=2_000_000), side(MEAN, 2_000_000)) == "unchanged"


def test_one_that_either_side_did_not_ask_for_fails_nothing():
    with_it, without = side("peak-memory", 10 * MB), side()
    outcome = judge(without, with_it, strict=True)
    assert outcome.passed
    assert [note.code for note in outcome.comparison.rows[1].notes] == ["extras-not-in-baseline"]
    assert judge(with_it, without, strict=True).passed and not list(lost_figures(with_it, without))


def test_one_that_is_lost_or_counted_otherwise_is_red_as_not_compared():
    (measurement,) = side().measurements
    lost = replace(measurement, notes=(Note("extras-not-counted", "not counted here: peak-memory"),))
    for new in (Session({}, (lost,)), side("peak-memory", 90 * MB, encoding="otherwise")):
        outcome = judge(side("peak-memory", 10 * MB), new)
        assert not outcome.passed and outcome.to_accept == ("Pmu-Accept: t not-compared",)


def test_extra_figures_alone_are_no_comparison():
    (measurement,) = side("peak-memory", MB).measurements
    session = Session({}, (replace(measurement, readings=measurement.readings[1:]),))
    assert judge(session, session).verdict == "nothing compared"


def test_the_names_of_the_setting():
    assert checked_names("also", ["Peak-Memory, first  mean(blocked-time)"]) == (
        *("peak-memory", "first", "mean(blocked-time)"),
    )
    assert checked_names("also", [""]) == checked_names("also", ["none"]) == ()
    assert checked_names("also", ["all"]) == tuple(TOLERANCES)
    for wrong, advice in (("peak_memory", "'peak-memory'"), ("page-faults", "events=")):
        with pytest.raises(SpecError, match=advice):
            checked_names("also", [wrong])
