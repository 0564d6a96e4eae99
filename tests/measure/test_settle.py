"""Measuring again, with a stand-in for `record`."""

import random
from types import SimpleNamespace

import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.noise import over_rounds
from pytest_pmu.measure.settle import settle, unconfirmed
from pytest_pmu.model import Acceptance
from tests.sessions.builders import count, measured, session_of

TEST, BASE = "test_x.py::t", 1_000_000


def planned(name=TEST, isolated=True):
    return SimpleNamespace(id=name, route=SimpleNamespace(isolated=isolated))


class Side:
    """It gives one reading for each process, and the last one from then on."""

    def __init__(self, *readings):
        self._readings = [count(each) if isinstance(each, int) else each for each in readings]
        self.layouts = []

    def figures(self, layout=0):
        return {TEST: [measured(TEST, readings=[self._readings[min(layout, len(self._readings) - 1)]])]}

    def measure(self, tests, following, layout):
        assert [test.id for test in tests] == [TEST] and following == self.figures()
        self.layouts.append(layout)
        return self.figures(layout)


def settled(base, new, *, stored=False, isolated=True, accept=()):
    """The one row of the comparison."""
    acceptances = tuple(Acceptance(text, "--pmu-accept") for text in accept)
    measures = None if stored else base.measure, new.measure
    then, now = settle(
        [planned(isolated=isolated)], base.figures(), new.figures(), *measures, (), acceptances
    )
    (row,) = judge(session_of(*then[TEST]), session_of(*now[TEST], acceptances=acceptances)).comparison.rows
    return row


def test_what_has_not_moved_is_measured_once():
    base, new = Side(BASE), Side(BASE + 100)
    assert settled(base, new).verdict == "unchanged"
    assert base.layouts == new.layouts == []


@pytest.mark.parametrize(
    ("value", "verdict"), [(1_010_000, "regressed"), (10 * BASE, "regressed"), (900_000, "improved")]
)
def test_a_fall_is_confirmed_like_a_rise_on_both_sides(value, verdict):
    base, new = Side(BASE), Side(value)
    assert settled(base, new).verdict == verdict
    assert base.layouts == new.layouts == [1]


@pytest.mark.parametrize(
    ("base", "new"),
    [((BASE,), (1_100_000, BASE)), ((1_100_000, BASE), (BASE,)), ((BASE,), (900_000, BASE))],
    ids=["today was unlucky", "the base was unlucky", "today was lucky"],
)
def test_what_one_process_alone_found_is_no_change(base, new):
    assert settled(Side(*base), Side(*new)).verdict == "unchanged"


def test_a_stored_baseline_is_not_measured_again():
    base, new = Side(BASE, 2 * BASE), Side(2 * BASE)
    assert settled(base, new, stored=True).verdict == "regressed"
    assert (base.layouts, new.layouts) == ([], [1])


def test_a_doubt_that_stays_gets_five_further_processes_each_at_other_addresses():
    new = Side(1_010_000, 1_020_000)
    assert settled(Side(BASE), new).verdict == "inconclusive"
    assert new.layouts == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("rise", "layouts"), [(6_000, [1, 2]), (30_000, [1])])
def test_two_processes_that_agree_do_not_settle_a_rise_near_the_noise(rise, layouts):
    new = Side(count(BASE + rise, noise=1000))
    assert settled(Side(count(BASE, noise=1000)), new).verdict == "regressed"
    assert new.layouts == layouts


def test_a_jitter_of_a_few_instructions_is_green():
    def steady(value):
        rounds = [count(value)] * 10
        return Side(over_rounds(rounds, rounds[0], gauge=True))

    for jitter in (18, -18):
        row = settled(steady(900), steady(900 + jitter))
        assert not row.fails and row.verdict != "improved"


def test_an_accepted_rise_is_not_measured_again():
    new = Side(1_100_000)
    assert settled(Side(BASE), new, accept=["t +20%"]).verdict == "accepted"
    assert new.layouts == []


def test_a_test_in_pytests_own_process_is_not_measured_again():
    new = Side(1_100_000, BASE)
    assert settled(Side(BASE), new, isolated=False).verdict == "regressed"
    assert new.layouts == []


def test_a_further_process_that_gives_nothing_leaves_a_rise_red():
    base, new = Side(BASE).figures(), Side(2 * BASE).figures()
    assert settle([planned()], base, new, None, lambda *_: {}, (), ()) == (base, new)


def with_random_input(generator, factor):
    def process():
        rounds = [count(round(factor * generator.uniform(0, 2) * BASE)) for _ in range(30)]
        return over_rounds(rounds, rounds[0], gauge=True)

    return Side(*(process() for _ in range(6)))


@pytest.mark.parametrize(
    ("stored", "factor", "reds"),
    # A stored baseline's one process is far too low about once in 500.
    [(False, 1, {0}), (True, 1, {0, 1}), (False, 2.2, {100}), (True, 2.2, {100})],
)
def test_random_input_neither_moves_a_verdict_nor_hides_a_large_rise(stored, factor, reds):
    generator = random.Random(5)
    sides = [(with_random_input(generator, 1), with_random_input(generator, factor)) for _ in range(100)]
    verdicts = [settled(base, new, stored=stored).verdict for base, new in sides]
    assert verdicts.count("regressed") in reds and "improved" not in verdicts


@pytest.mark.parametrize(
    ("cached", "confirms"),
    [(count(BASE), True), (count(BASE // 2), False), (count(2 * BASE), False), (count(None), False)],
    ids=["equal", "lower", "higher", "not counted"],
)
def test_a_cached_figure_confirms_only_that_a_test_is_unchanged(cached, confirms):
    assert (not unconfirmed([planned()], Side(cached).figures(), Side(BASE).figures(), ())) == confirms
