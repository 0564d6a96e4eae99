"""What pairs of native figures amount to, and how they bear on a test's other rows."""

import random
from dataclasses import replace

import pytest

from pytest_pmu.events.extras import IN_TURNS
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.pairs import over_pairs
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.model import Acceptance, Measurement, Note, Reading, Session

MS = 10**6
TOLERANCE = parse_tolerance("30%")[1]


def stands(pairs):
    change = over_pairs(pairs, TOLERANCE)
    return change.is_settled and abs(change.new - change.base) > change.noise


@pytest.mark.parametrize(("new", "needed"), [(150, 9), (60, 9), (300, 4)])
def test_a_change_stands_only_after_enough_pairs(new, needed):
    assert not stands([(100, new)] * (needed - 1)) and stands([(100, new)] * needed)


def test_a_pair_that_disagrees_calls_for_more():
    assert not stands([(100, 200)] * 10 + [(100, 100)]) and stands([(100, 200)] * 11 + [(100, 100)])


def test_pairs_that_scatter_by_more_than_the_change_call_for_more():
    pairs = [(100, new) for new in (120, 150, 190)] * 5
    assert not stands(pairs[:14]) and stands(pairs)


def test_a_machine_whose_speed_drifts_between_pairs_changes_nothing():
    change = over_pairs([(speed * 100, speed * 150) for speed in range(1, 10)], TOLERANCE)
    assert (change.base, change.new, change.is_settled) == (500, 750, True)


def test_values_that_scatter_by_a_third_never_stand():
    chance = random.Random(1)
    for _ in range(2000):
        pairs = [tuple(1000 * chance.lognormvariate(0, 0.3) for _ in "ab") for _ in range(24)]
        settled = next((n for n in range(1, 25) if over_pairs(pairs[:n], TOLERANCE).is_settled), 24)
        assert not stands(pairs[:settled])


def side(work=1000_000, *, run="a", notes=(), accept="", noise=None, **figures):
    work, noise = 100 * work, noise and 100 * noise  # as many as take some milliseconds
    readings = [Reading("instructions", work, kind="exact", rounds=(work,) * 3, noise=noise)]
    for name, value in figures.items():
        name = name.replace("_", "-")
        unit, encoding = ("ns", IN_TURNS + run) if "time" in name else ("B", "")
        more = {"encoding": encoding, "incidental": True, "extra": True, "drift": 0.5 * MS}
        readings.append(Reading(name, value * MS, unit=unit, backend="native", **more))
    measurement = Measurement("t", None, "valgrind", tuple(readings), warmup=8, notes=notes)
    return Session({}, (measurement,), acceptances=(Acceptance(accept, "here"),) if accept else ())


def verdicts(base, new, *tolerances):
    return [row.verdict for row in judge(base, new, tolerances).comparison.rows]


def test_fewer_instructions_that_take_longer_are_red_and_not_improved():
    assert verdicts(side(cpu_time=10), side(500_000, cpu_time=20)) == ["unchanged", "regressed"]
    assert verdicts(side(peak_rss=10), side(500_000, peak_rss=90)) == ["unchanged", "regressed"]


def test_nor_are_they_improved_if_the_time_rose_within_its_tolerance():
    assert verdicts(side(cpu_time=10), side(500_000, cpu_time=12)) == ["unchanged", "unchanged"]
    assert verdicts(side(cpu_time=10), side(500_000, cpu_time=10)) == ["improved", "unchanged"]


def test_the_clock_settles_a_large_rise_that_lies_within_the_counts_noise():
    noisy = {"work": 3000_000, "noise": 5000_000}
    assert verdicts(side(cpu_time=10), side(**noisy, cpu_time=10)) == ["inconclusive", "unchanged"]
    assert verdicts(side(cpu_time=10), side(**noisy, cpu_time=30)) == ["regressed", "regressed"]
    assert verdicts(side(cpu_time=10), side(3000_000, cpu_time=10))[0] == "regressed"


def test_a_clock_that_is_too_coarse_or_was_read_apart_settles_nothing():
    noisy = {"work": 3000_000, "noise": 5000_000}
    assert verdicts(side(cpu_time=0.001), side(**noisy, cpu_time=0.001))[0] == "regressed"
    assert verdicts(side(cpu_time=10), side(**noisy, run="b", cpu_time=10)) == ["regressed"]


def test_a_time_that_only_follows_another_figure_has_no_verdict():
    base = side(cpu_time=10, wall_time=10)
    assert verdicts(base, side(2000_000, cpu_time=22, wall_time=22)) == ["regressed", None, None]
    assert verdicts(base, side(1050_000, cpu_time=50, wall_time=50)) == ["regressed", "regressed", None]
    assert verdicts(base, side(cpu_time=14, wall_time=90)) == ["unchanged", None, "regressed"]


def test_a_few_more_instructions_do_not_account_for_a_long_wait():
    assert verdicts(side(10, wall_time=10), side(20, wall_time=22)) == ["regressed", "regressed"]


def test_the_printed_line_holds_whichever_of_two_times_fails_the_next_run():
    base, new = side(cpu_time=10, wall_time=10), side(cpu_time=30, wall_time=60)
    (line,) = judge(base, replace(new, against="abc")).to_accept
    assert judge(base, side(cpu_time=38, wall_time=55, accept=line.removeprefix("Pmu-Accept: "))).passed


def test_a_lazy_result_is_never_improved():
    assert verdicts(side(), side(10, notes=(Note("lazy-result", ""),))) == ["unchanged"]


def test_accepting_instructions_does_not_accept_a_far_greater_rise_in_time():
    base = side(cpu_time=10)
    assert judge(base, side(1500_000, cpu_time=20, accept="t +60%")).passed
    assert not judge(base, side(1500_000, cpu_time=50, accept="t +60%")).passed


def test_a_figures_tolerance_and_amount_hold_for_its_parts():
    base, new = side(**{"import(cpu_time)": 100}), side(**{"import(cpu_time)": 120})
    assert verdicts(base, new)[1] == "unchanged"
    (measurement,) = new.measurements
    named = replace(new, measurements=(replace(measurement, tolerances=("cpu-time=10%",)),))
    assert verdicts(base, named)[1] == "regressed"
    assert judge(
        base, side(accept="t cpu-time=+250%", **{"import(wall_time)": 1, "import(cpu_time)": 300})
    ).passed


def test_times_of_two_runs_are_not_compared():
    assert verdicts(side(cpu_time=10), side(cpu_time=90, run="b")) == ["unchanged"]


def test_the_work_of_an_uncounted_process_needs_the_clock():
    notes = (Note("uncounted-work", ""),)
    outcome = judge(side(), side(100_000, notes=notes))
    assert not outcome.passed and outcome.comparison.rows[0].verdict == "unchanged"
    assert judge(side(cpu_time=10), side(cpu_time=10, notes=notes)).passed
