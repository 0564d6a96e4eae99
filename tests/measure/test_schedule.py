"""The schedule, on made-up runs."""

import pytest

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.measure.job import Repeats
from pytest_pmu.measure.schedule import Kind, RepeatFailed, Run, cost_of, repeat, without_loop
from pytest_pmu.model import Reading, Tally

STEADY = Repeats(steady=True)


def scheduled(
    repeats=STEADY,
    *,
    cost=lambda n: 0.001,
    value=lambda n: 10**6,
    imports=(),
    fails=(),
    long=(),
    usual=(8, 3),
):
    """The warm-up, which runs (from 1) became rounds, the number of runs, and the codes of the notes."""
    made = []

    async def run(kind, round_number):
        made.append(n := len(made) + 1)
        if n in fails:
            raise RepeatFailed("KeyError: 'twice'")
        tally = Tally(
            (Reading("instructions", value(n), kind="exact", raw=n),),
            imports=n in imports,
        )
        return Run({} if kind is Kind.UNCOUNTED else {None: tally}, cost(n), n in long)

    async def make_runs():
        nonlocal schedule
        schedule = await repeat(await run(Kind.COUNTED, 0), run, repeats, usual)

    schedule = None
    without_loop(make_runs())
    rounds = [each.tallies[None].readings[0].raw for each in schedule.rounds]
    return schedule.warmup, rounds, len(made), [note.code for note in schedule.notes]


def test_cheap_work_gets_the_usual_warm_up_and_rounds():
    assert scheduled() == (8, [9, 10, 11], 11, [])
    assert scheduled(Repeats(), usual=(0, 1)) == (0, [1], 1, [])


@pytest.mark.parametrize("first", [0.001, 5, 1000])
def test_what_the_first_run_paid_changes_nothing(first):
    assert scheduled(cost=lambda n: first if n == 1 else 0.001) == (8, [9, 10, 11], 11, [])


@pytest.mark.parametrize(
    ("cost", "warmup", "rounds"), [(1.5, 4, [5, 6, 7]), (3, 1, [2, 3, 4]), (4, 1, [2, 3]), (100, 1, [2])]
)
def test_the_budget_cuts_the_warm_up_and_then_the_rounds_but_never_to_the_first_run(cost, warmup, rounds):
    assert scheduled(cost=lambda n: cost) == (warmup, rounds, rounds[-1], ["short-warmup"])


def test_long_work_needs_three_or_four_runs_if_the_last_two_agree():
    repeats, always = STEADY, range(99)
    assert scheduled(repeats, long=always) == (1, [2, 3], 3, [])
    assert scheduled(repeats, long=always, value=lambda n: 10**6 + 600 * (n < 3)) == (2, [3, 4], 4, [])
    assert scheduled(repeats, long=always, value=lambda n: 10**6 + 600 * (n == 3))[:2] == (8, [9, 10, 11])
    assert scheduled(STEADY._replace(earlier={None: (2, 2)}), long=always) == (2, [3, 4], 4, [])
    assert scheduled(repeats, long={1})[:2] == (8, [9, 10, 11])
    assert scheduled(STEADY._replace(earlier={None: (8, 3)}), long=always)[0] == 8


def test_long_work_follows_the_baseline_and_takes_more_rounds_if_they_differ():
    repeats, always = STEADY._replace(earlier={None: (1, 2)}), range(99)
    assert scheduled(repeats, long=always) == (1, [2, 3], 3, [])
    assert scheduled(repeats, long=always, value=lambda n: 10**6 + 10**4 * (n < 4) * n)[::2] == (1, 11)


def test_imports_make_work_neither_long_nor_dear():
    assert scheduled(long={1}, imports={1}, cost=lambda n: 2.24 if n == 1 else 0.16) == scheduled()
    assert scheduled(long=range(99), imports={1, 2}) == (2, [3, 4], 4, [])


def test_a_run_that_imports_is_no_round():
    assert scheduled(cost=lambda n: 100, imports={1, 2})[:3] == (2, [3], 3)
    assert scheduled(cost=lambda n: 100 if n < 3 else 0.1, imports={1, 2})[:3] == (8, [9, 10, 11], 11)


def test_a_test_that_always_imports_still_ends():
    assert scheduled(cost=lambda n: 100, imports=range(99))[:3] == (3, [4], 4)


@pytest.mark.parametrize(
    ("warmup", "rounds", "expected"),
    [(0, 1, [1]), (2, 3, [3, 4, 5]), (0, 2, [1, 2]), (5, None, [6]), (None, 4, [2, 3, 4, 5])],
)
def test_numbers_that_are_given_are_kept_over_the_budget(warmup, rounds, expected):
    repeats = STEADY._replace(warmup=warmup, rounds=rounds)
    assert scheduled(repeats, cost=lambda n: 100)[1:3] == (expected, expected[-1])


def test_rounds_that_differ_bring_more_as_far_as_the_budget_goes():
    def noisy(n):
        return 10**6 + n % 2 * 10**4

    assert scheduled(value=noisy)[1] == list(range(9, 19))
    assert scheduled(value=noisy, cost=lambda n: 0.8)[1] == list(range(9, 14))
    assert scheduled(STEADY._replace(rounds=3), value=noisy)[1] == [9, 10, 11]


def test_uneven_rounds_bring_thirty_as_far_as_the_budget_goes():
    def uneven(n):
        return 10**6 + n * 7 % 10 * 10**5

    assert scheduled(value=uneven)[1] == list(range(9, 39))
    assert scheduled(STEADY._replace(earlier={None: (8, 10)}), value=uneven)[1] == list(range(9, 39))
    assert scheduled(value=uneven, cost=lambda n: 0.5)[1] == list(range(9, 22))
    assert scheduled(STEADY._replace(rounds=10), value=uneven)[1] == list(range(9, 19))
    assert scheduled(Repeats(), value=uneven)[1] == [9, 10, 11]


@pytest.mark.parametrize(
    ("earlier", "rounds"), [((2, 4), [3, 4, 5, 6]), ((0, 1), [1]), ((8, 3), [9, 10, 11])]
)
def test_a_comparing_run_follows_the_baseline_even_somewhat_over_budget(earlier, rounds):
    assert scheduled(STEADY._replace(earlier={None: earlier}), cost=lambda n: 4)[:2] == (earlier[0], rounds)


def test_following_a_cold_baseline_is_remarked():
    assert scheduled(STEADY._replace(earlier={None: (0, 1)}))[3] == ["cold-baseline"]


def test_a_comparing_run_gives_way_to_work_that_has_exploded():
    assert scheduled(STEADY._replace(earlier={None: (8, 3)}), cost=lambda n: 100)[:2] == (1, [2])


@pytest.mark.parametrize("failing", [2, 10])
def test_when_a_repeat_fails_the_first_run_stands(failing):
    assert scheduled(fails={failing}) == (0, [1], failing, ["repeat-failed"])


@pytest.mark.parametrize("load", [1, 3, 9])
def test_load_changes_no_cost(load):
    valgrind = backend_named("valgrind")
    tallies = [Tally((), work=int(2 * valgrind.work_per_second))]
    assert cost_of(tallies, valgrind, wall=3.0 * load, cpu=3.0) == 2


def test_long_waits_and_uncounted_work_do_cost():
    valgrind, tallies = backend_named("valgrind"), [Tally((), work=1000)]
    assert cost_of(tallies, valgrind, wall=100, cpu=0.1) == pytest.approx(99)
    assert cost_of(tallies, valgrind, wall=100, cpu=100) == 10


WITH_EXTRAS = STEADY._replace(mean="if free", collector="if free")


@pytest.mark.parametrize(
    ("usual", "cost", "runs"), [((8, 3), 0.001, 12), ((4, 3), 0.001, 12), ((4, 3), 0.2, 8), ((1, 3), 3, 4)]
)
def test_extra_figures_add_runs_only_while_those_are_cheap(usual, cost, runs):
    warmup, rounds, made, _ = scheduled(WITH_EXTRAS, usual=usual, cost=lambda n: cost)
    assert (warmup, len(rounds), made) == (*usual, runs)


def test_extra_figures_add_no_run_to_given_numbers_and_cannot_spoil_the_rounds():
    assert scheduled(WITH_EXTRAS._replace(warmup=2, rounds=3)) == (2, [3, 4, 5], 5, [])
    assert scheduled(WITH_EXTRAS, usual=(4, 3), fails=[9]) == (4, [5, 6, 7], 9, [])


def test_a_named_mean_has_ten_rounds():
    assert scheduled(STEADY._replace(mean="named")) == (8, list(range(9, 19)), 18, [])
