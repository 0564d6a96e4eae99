import pytest

from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.gate import noise, scaling
from pytest_pmu.gate.compare import compare
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.noise import over_processes
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.model import Measurement, Reading, Session


def exact(value, **more):
    return Reading("instructions", value, **{"kind": "exact", "backend": "valgrind", **more})


def row(before, after, *tolerances, **more):
    base = Session({}, (Measurement("t", None, "valgrind", (before,), warmup=10),))
    new = Session({}, (Measurement("t", None, "valgrind", (after,), **{"warmup": 10, **more}),))
    (only,) = compare(base, new, tolerances).rows
    return only


@pytest.mark.parametrize(
    ("text", "allowance"),
    [
        ("2%", 20),
        ("500", 500),
        ("2%+500", 520),
        ("500 + 2 %", 520),
        ("1\xa0%", 10),
        ("1.5k", 1500),
        ("5ms", 5e6),
        (".5%", 5),
    ],
)
def test_tolerances(text, allowance):
    assert parse_tolerance(text)[1].allowance(1000) == allowance


@pytest.mark.parametrize(
    "text", ["", "%", "0,5%", "1%+2%", "1%+", "-5%", "=1%", "nan", "1e999", "2 percent", "٢%"]
)
def test_what_is_no_tolerance(text):
    with pytest.raises(SpecError):
        parse_tolerance(text)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (1005, "unchanged"),
        (1006, "inconclusive"),
        (1020, "inconclusive"),
        (1021, "regressed"),
        (985, "unchanged"),
        (900, "improved"),
    ],
)
def test_a_change_must_pass_both_the_tolerance_and_the_noise(new, verdict):
    judged = row(exact(1000, noise=20), exact(new))
    assert (judged.verdict, judged.detectable) == (verdict, 0.02)


def test_the_new_runs_noise_counts_until_other_processes_have_measured_it():
    assert row(exact(10_000), exact(10_200, noise=500)).verdict == "inconclusive"
    assert row(exact(10_000), exact(10_200, noise=500, drift=10)).verdict == "regressed"
    assert row(exact(1000), exact(1100, drift=500)).verdict == "inconclusive"


def test_an_improvement_must_pass_the_noise_of_both_sides():
    assert row(exact(1000, noise=30), exact(950, noise=30)).verdict == "unchanged"
    assert row(exact(1000, noise=30), exact(930, noise=30)).verdict == "improved"


@pytest.mark.parametrize(
    ("values", "figure"),
    [
        ([1000, 500, 1000], 1000),
        ([1000] * 7 + [500, 900, 1001], 1000),
        ([1000, 1500, 1000], 1000),
        ([1000, 1040] * 5, 1000),
        ([1000, 500], 500),
        ([1000, 1010, 1050], 1000),
    ],
)
def test_a_lone_low_round_is_not_the_figure(values, figure):
    rounds = [exact(value * 1000) for value in values]
    assert noise.over_rounds(rounds, rounds[0], gauge=True).value == figure * 1000


@pytest.mark.parametrize(
    ("steady", "lazy_imports", "cached"), [(10**6, False, True), (10**6, True, False), (900, True, True)]
)
def test_imports_explain_a_fall_unless_only_a_cache_hit_is_left(steady, lazy_imports, cached):
    assert noise.looks_cached(exact(steady, first=10**8), lazy_imports=lazy_imports) == cached


def test_less_warm_up_than_the_baseline_had_is_no_regression():
    assert row(exact(1000, first=1300), exact(1200), warmup=2).verdict == "inconclusive"
    assert row(exact(1000, first=1300), exact(1400), warmup=2).verdict == "regressed"
    assert row(exact(1000, first=10**9), exact(4000), warmup=2).verdict == "regressed"


def test_a_rise_from_zero():
    judged = row(exact(0), exact(1))
    assert (judged.verdict, judged.change) == ("regressed", None)


def test_only_exact_counts_and_faults_are_gated_unless_named():
    cycles = Reading("cycles", 1000)
    assert row(cycles, cycles._replace(value=2000), "1%").verdict is None
    assert row(cycles, cycles._replace(value=2000), "CYCLES=1%").verdict == "regressed"
    assert row(exact(1000), exact(2000, incidental=True)).verdict == "regressed"
    assert row(exact(1000, incidental=True), exact(2000, incidental=True)).verdict is None
    faults = Reading("faults", 10, kind="faults")
    assert row(faults, faults._replace(value=20), "1%").verdict == "unchanged"
    assert row(faults, faults._replace(value=20), "page-faults=1%").verdict == "regressed"
    assert row(faults, faults._replace(value=40)).verdict == "regressed"


def test_a_minus_sign_guards_against_a_fall():
    ipc = Reading("IPC", 2.0, kind="metric")
    assert row(ipc, ipc._replace(value=1.8), "ipc=-5%").verdict == "regressed"
    assert row(ipc, ipc._replace(value=3.0), "ipc=-5%").verdict == "improved"


def test_another_encoding_is_not_comparable():
    judged = row(exact(1000, encoding="a"), exact(1000, encoding="b"))
    assert judged.verdict == "not-comparable" and "event encoding" in judged.reason


def test_a_tolerance_for_nothing_is_an_error():
    with pytest.raises(PmuError, match="Did you mean 'instructions'"):
        row(exact(1), exact(1), "instrutions=1%")


def test_rounds_give_the_minimum_of_exact_counts_and_the_median_of_others():
    rounds = [exact(value) for value in (1010, 1000, 1050)]
    figure = noise.over_rounds(rounds, exact(5000), gauge=True)
    assert (figure.value, figure.first, figure.noise, figure.rounds) == (1000, 5000, 200, (1010, 1000, 1050))
    assert (
        noise.over_rounds([r._replace(kind="varying") for r in rounds], rounds[0], gauge=False).value == 1010
    )


def test_uneven_rounds_give_their_mean_with_five_standard_errors():
    rounds = [exact(value) for value in [100_000, 130_000] * 5]
    figure = noise.over_rounds(rounds, rounds[0], gauge=True)
    assert (figure.value, figure.noise) == (115_000, pytest.approx(25_100, abs=1))
    assert noise.over_rounds(rounds, rounds[0], gauge=False).value == 100_000
    assert not noise.is_uneven([100, 130, 130, 130, 100, 130, 100])


def test_with_many_rounds_an_outlier_does_not_blind_the_gate():
    rounds = [exact(value) for value in [100_000, *[100_010] * 10, 150_000]]
    assert noise.over_rounds(rounds, rounds[0], gauge=True).noise == 140


def test_one_round_that_was_not_counted_leaves_no_figure():
    assert noise.over_rounds([exact(5), exact(None, reason="why")], exact(5), gauge=True).reason == "why"


@pytest.mark.parametrize(
    ("cost", "at_most", "passes"),
    [
        (lambda n: 5000 + 40 * n, "n", True),
        (lambda n: 5000 + 40 * n, "log n", False),
        (lambda n: 40 * n * n.bit_length(), "O(n log n)", True),
        (lambda n: 40 * n * n.bit_length(), "n", False),
        (lambda n: 10**7 + n * n, "n log n", False),
        (lambda n: 10**7 + n * n, "n²", True),
        (lambda n: 0, "1", True),
    ],
)
def test_growth(cost, at_most, passes):
    counts = {size: cost(size) for size in (100, 1000, 10_000, 40_000)}
    assert (scaling.objection("f", "instructions", counts, scaling.growth_named(at_most)) is None) == passes


@pytest.mark.parametrize("sizes", [[], [100], [100, 101], [0, 100], [1.5, 100]])
def test_sizes_that_could_show_no_growth_are_refused(sizes):
    with pytest.raises(SpecError, match="at least twice"):
        scaling.checked_sizes(sizes)


def test_a_large_rise_is_red_however_noisy_the_count():
    noisy = exact(100_000, noise=300_000)
    assert [row(noisy, exact(new)).verdict for new in (140_000, 220_000)] == ["inconclusive", "regressed"]


def test_a_count_that_varies_much_has_a_note_on_random_input():
    (note,) = row(exact(100_000, noise=30_000), exact(100_000)).notes
    assert note.code == "varies" and "random input" in note.text
    assert not row(exact(100_000, noise=300), exact(100_000)).notes


def test_a_figure_that_the_baseline_could_not_count_is_not_compared():
    base, new = (
        Session({}, (Measurement("t", None, "valgrind", (reading,)),))
        for reading in (exact(None, reason="it started a process"), exact(1000))
    )
    (test,) = judge(base, new, strict=True).accounts.uncompared
    assert test.fails and "it started a process" in test.cause


def test_another_engine_is_named_before_what_follows_from_it():
    base, new = (
        Session({}, (Measurement("t", None, "valgrind", (exact(1000),), conditions=conditions),))
        for conditions in ({"features": "avx2", "engine": "tool"}, {"features": "avx2 erms"})
    )
    assert compare(base, new).rows[0].reason.startswith("engine differs")


def test_two_rounds_that_agree_by_chance_do_not_hide_the_noise_of_another_process():
    lucky = Reading("bytecodes", 1000, kind="exact", rounds=(1000, 1000), noise=0)
    assert over_processes([lucky, lucky._replace(rounds=(1000, 9000), noise=16_000)]).noise == 16_000
