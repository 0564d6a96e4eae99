import pytest

from pytest_pmu import Counts, NotCounted, Reading
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import ThreadRow

READINGS = [
    Reading("instructions:u", 300, raw=350),
    Reading("cpu-cycles", 200),
    Reading("faults", 0),
    Reading("cs:u", 0),
    Reading("branches:k", 5),
    Reading("calls(Parse)", 2),
    Reading("cache-misses", reason="this CPU has no such event"),
]


@pytest.fixture
def counts():
    return Counts(lambda: READINGS)


@pytest.mark.parametrize(
    ("name", "value"),
    [("instructions", 300), ("CYCLES", 200), ("page-faults", 0), ("ipc", 1.5), ("calls(Parse)", 2)],
)
def test_names_aliases_and_metrics(counts, name, value):
    assert counts[name] == counts.get(name) == value
    assert name in counts


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cache-misses", "this CPU has no such event"),
        ("cache_mpki", "this CPU has no such event"),
        ("branch_miss_rate", "branch-misses was not counted"),
        ("branches", "Did you mean 'branches:k'"),
        ("context-switches", "has only instructions:u"),
        ("instructions:k", "has only"),
        ("calls(parse)", "Did you mean 'calls(Parse)'"),
    ],
)
def test_what_was_not_counted_is_never_zero(counts, name, reason):
    with pytest.raises(NotCounted) as caught:
        counts[name]
    assert reason in str(caught.value)
    assert name not in counts
    assert counts.get(name) is None


def test_it_is_a_mapping_of_what_was_counted(counts):
    assert dict(counts) == {reading.name: reading.value for reading in READINGS[:-1]}
    assert len(counts) == 6
    assert "faults=0" in repr(counts)
    assert "cache-misses=not counted" in repr(counts)
    assert counts.reading("Instructions").raw == 350
    assert counts.reading("cache-misses").reason == "this CPU has no such event"


def test_the_users_metrics_and_the_threads():
    catalog = MetricCatalog(EventCatalog(), {"both": "instructions + cycles"})
    rows = [ThreadRow(1, "main", {"faults": 0})]
    counts = Counts(lambda: READINGS, catalog, lambda: rows)
    assert (counts["Both"], counts.threads) == (500, tuple(rows))


def test_nothing_is_kept_until_the_region_has_ended():
    finished = []

    def load():
        if not finished:
            raise NotCounted("the region", "it is still running")
        return [finished.pop()]

    counts = Counts(load)
    assert "still running" in repr(counts)
    for ask in (counts.__getitem__, counts.get, counts.__contains__):
        with pytest.raises(NotCounted, match="still running"):
            ask("faults")
    finished.append(Reading("faults", 3))
    assert counts["faults"] == counts["faults"] == 3
