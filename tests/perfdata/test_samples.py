"""Which mapping a sample falls in, by both ways of decoding."""

import random
from collections import Counter

import pytest

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.types import Lost, LostSamples, SampleId, Task, Unknown
from pytest_pmu.perfdata.damage import CaptureError
from pytest_pmu.perfdata.samples import Samples
from tests.perfdata.making import ATTR, FIELDS, capture, mapping, opened, sample, stats


@pytest.fixture(params=[("each", "<"), ("by_address", "<"), ("by_address", ">")], ids="".join)
def periods_by_file(request):
    method, order = request.param

    def look(records, attr=ATTR):
        found = Counter()
        with opened(capture(records, attr, order)) as reader:
            for hit in getattr(Samples(reader), method)():
                mapped = hit.places[0].mapping
                found[mapped and mapped.record.filename] += hit.period
        return found

    return look


def fork(child, parent, time):
    return Task(child, parent, child, parent, time, sample_id=SampleId(parent, parent, time))


def test_the_latest_mapping_wins_even_if_it_is_written_after_its_samples(periods_by_file):
    records = [mapping("/old"), *(sample(0x1800, time, period=1) for time in range(100, 400))]
    assert periods_by_file([*records, mapping("/new", time=300)]) == {"/old": 200, "/new": 100}


def test_without_times_the_order_in_the_file_decides(periods_by_file):
    records = [mapping("/old"), sample(0x1800, period=1), mapping("/new"), sample(0x1800, period=2)]
    assert periods_by_file(records, ATTR | {"sample_id_all": 0}) == {"/old": 1, "/new": 2}


def test_a_child_has_its_parents_mappings_as_they_were_at_the_fork(periods_by_file):
    records = [mapping("/at-fork"), fork(8, 7, 50), mapping("/later", time=60)]
    records += [
        sample(0x1800, pid=8, period=1),
        sample(0x1800, pid=7, period=2),
        sample(0x1800, pid=9, period=4),
    ]
    assert periods_by_file(records) == {"/at-fork": 1, "/later": 2, None: 4}


def test_a_reused_pid_forgets_the_earlier_process(periods_by_file):
    records = [mapping("/earlier", pid=8, time=10), fork(8, 7, 50), sample(0x1800, pid=8, period=1)]
    assert periods_by_file(records) == {None: 1}


def test_processes_that_claim_to_be_each_others_parents(periods_by_file):
    assert periods_by_file([fork(8, 7, 50), fork(7, 8, 50), sample(0x1800, period=1)]) == {None: 1}


def test_the_kernel_is_in_every_process(periods_by_file):
    in_kernel = sample(0x1800, period=1)._replace(misc=abi.PERF_RECORD_MISC_KERNEL)
    records = [mapping("[kernel]", pid=-1), mapping("/a"), in_kernel, sample(0x1800, period=2)]
    assert periods_by_file(records) == {"[kernel]": 1, "/a": 2}


def test_a_fixed_period_comes_from_the_event(periods_by_file):
    attr = ATTR | {"sample_type": FIELDS & ~abi.PERF_SAMPLE_PERIOD}
    assert periods_by_file([mapping("/a"), *[sample(0x1800)] * 100], attr) == {"/a": 100_000}


def test_throttling_is_counted():
    records = [Unknown(bytes(40), kind) for kind in (kinds.THROTTLE, kinds.THROTTLE + 1, kinds.THROTTLE)]
    assert stats(capture(records))["throttled"] == 2


def test_too_many_mappings_are_refused(monkeypatch):
    monkeypatch.setattr("pytest_pmu.perfdata.samples.MAX_MAPPINGS", 2)
    with pytest.raises(CaptureError, match="limit of 2 mappings"):
        stats(capture([mapping("/a")] * 3))


def test_losses_that_perf_reports_twice_count_once():
    assert stats(capture([Lost(1, 30), Lost(1, 12), LostSamples(42)]))["lost"] == 42


@pytest.mark.parametrize("rounds_apart", [0, 1, 2])
def test_a_mapping_from_another_round(periods_by_file, rounds_apart):
    end = [Unknown(b"", kinds.FINISHED_ROUND)]
    samples = [sample(0x1800, time, period=1) for time in range(100, 400)]
    changed = 300 if rounds_apart < 2 else 400  # perf keeps records in order that are two rounds apart
    records = [mapping("/old"), *end * 3, *samples, *end * rounds_apart, mapping("/new", time=changed)]
    assert periods_by_file(records) == Counter({"/old": changed - 100, "/new": 400 - changed})


def test_call_chains_of_every_length(periods_by_file):
    chance = random.Random(1)
    lengths = [chance.choice([5, 5, 6, 9, chance.randrange(40), chance.randrange(270)]) for _ in range(3000)]
    samples = [
        sample(0x1800 + length % 2 * 0x1000, period=length, callchain=(9,) * length) for length in lengths
    ]
    found = periods_by_file(
        [mapping("/a"), *samples], ATTR | {"sample_type": FIELDS | abi.PERF_SAMPLE_CALLCHAIN}
    )
    assert found == {"/a": sum(n for n in lengths if n % 2 == 0), None: sum(n for n in lengths if n % 2)}


@pytest.mark.parametrize("seed", range(5))
def test_long_runs_of_short_call_chains_with_rare_exceptions(periods_by_file, seed):
    """Such samples are found several at a time, and whatever breaks the run may fall anywhere among them."""
    chance = random.Random(seed)
    # A chain that looks like the start of another sample, in either byte order.
    decoys = (0x0030_0002_0000_0009, 0x0000_0009_0002_0030)
    records, expected = [mapping("/a")], Counter()
    for _ in range(3000):
        length = chance.randrange(26) if chance.random() < 0.99 else chance.choice([26, 32, 300])
        period = 1000 if chance.random() < 0.995 else 3000
        file, address = chance.choice([("/a", 0x1800), (None, 0x2800)])
        records.append(sample(address, period=period, callchain=tuple(chance.choices(decoys, k=length))))
        expected[file] += period
        if chance.random() < 0.005:
            records.append(Unknown(bytes(48), 99))
    assert periods_by_file(records, ATTR | {"sample_type": FIELDS | abi.PERF_SAMPLE_CALLCHAIN}) == expected
