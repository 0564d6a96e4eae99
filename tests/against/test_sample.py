"""Which unmarked tests serve as evidence."""

import random

from pytest_pmu.against.change import Kind, Probe
from pytest_pmu.against.sample import sample
from pytest_pmu.model import Frame
from pytest_pmu.workers.messages import Surveyed


def chosen(hits, seconds=(), usable=lambda test: True, reaches_all=False):
    probes = [Probe(Kind.FUNCTION, Frame(f"f{number}", file="lib.py")) for number in range(1000)]
    surveyed = Surveyed(hits, dict.fromkeys(hits, 0.001) | dict(seconds), {})
    return sample(probes, surveyed, usable, reaches_all=reaches_all)


def test_it_spans_the_tests_of_a_function_in_whatever_order_they_ran():
    hits = {f"t.py::test_{calls}": {0: calls} for calls in range(1, 101)} | {"t.py::test_other": {}}
    tests = chosen(hits)
    assert (len(tests), tests[:2]) == (8, ["t.py::test_100", "t.py::test_1"])
    assert chosen(dict(random.Random(0).sample(sorted(hits.items()), len(hits)))) == tests


def test_a_huge_change_stays_within_the_budget_and_repeats_no_function():
    hits = {f"t{n % 4}.py::test_{n}_{copy}": {n: 1} for n in range(1000) for copy in range(3)}
    tests = chosen(hits)
    assert len(tests) == len({number for test in tests for number in hits[test]}) == 24
    assert len(chosen({f"t{n}.py::test": {n: 1} for n in range(1000)})) == 8


def test_a_slow_test_is_taken_only_for_what_no_quick_one_reaches():
    hits = {"t.py::quick": {0: 1}, "t.py::slow": {0: 9}, "t.py::only": {1: 1}, "t.py::endless": {2: 1}}
    seconds = {"t.py::slow": 1, "t.py::only": 1, "t.py::endless": 60}
    assert chosen(hits, seconds) == ["t.py::quick", "t.py::only"]


def test_a_rewritten_test_takes_no_place():
    hits = {"t.py::rewritten": {0: 2}, "t.py::same": {0: 1}}
    assert chosen(hits, usable=lambda test: "same" in test) == ["t.py::same"]


def test_a_change_that_may_reach_all_tests_gets_some_of_each_part():
    hits = {f"t{number // 20}.py::test_{number:03}": {} for number in range(100)}
    assert not chosen(hits)
    assert len({test.partition("::")[0] for test in chosen(hits, reaches_all=True)}) == 5
