"""Sampling on cycles. Without a PMU these run in the guest."""

import pytest

from tests.counters.sampling.sampling import both, take
from tests.perfdata.making import stats

pytestmark = pytest.mark.needs("pmu")


def work():
    for _ in range(10):
        both()


def test_a_group_samples_on_cycles():
    taken = take(work, "{cycles/period=250000/,instructions}:S")
    cycles, instructions = stats(taken.perf_data)["events"]
    assert taken.capture.samples == cycles["samples"] > 30
    assert cycles["period"] == pytest.approx(250_000 * cycles["samples"], rel=0.5)
    assert 10 < instructions["period"] / 400_000 < 1000, "instructions for each turn of a Python loop"
    assert taken.share("heavy", "light") == pytest.approx(0.75, abs=0.15)


def test_each_event_of_a_plain_group_samples():
    taken = take(work, "{cycles/period=250000/,instructions/period=250000/}")
    cycles, instructions = stats(taken.perf_data)["events"]
    assert cycles["samples"] > 30
    assert instructions["samples"] > 0
    assert "partly-sampled" not in dict(taken.notes)


def test_the_default_is_cycles():
    taken = take(work, True)
    assert taken.capture.events == ("cycles",)
    assert "heavy" in taken.functions


def test_events_that_had_to_take_turns_say_so():
    events = ",".join(f"cycles/period={1_000_000 + n}/" for n in range(40))
    assert "partly-sampled" in dict(take(work, events).notes)
