"""Files from other recorders, against the counts that perf gave for them."""

import gzip
import json

import pytest

from pytest_pmu.abi.records import kinds
from tests.perfdata.making import bytes_in, encoded, exported, opened, perf_report, stats
from tests.support.needs import CORPUS

pytestmark = pytest.mark.needs("corpus")

FOLDER = CORPUS / "perfdata"
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.is_dir() else {"no corpus": None}
each_file = pytest.mark.parametrize("name", EXPECTED)


@each_file
def test_counts_samples_and_periods(name):
    found, expected = stats((FOLDER / name).read_bytes()), EXPECTED[name]
    assert found["records"] | {"TOTAL": found["total"]} == expected["records"]
    assert (found["header"]["mode"], found["truncation"]) == (expected["mode"], None)
    events = {e["name"]: {"samples": e["samples"], "period_sum": e["period"]} for e in found["events"]}
    if "events" in expected:
        assert {name: event for name, event in events.items() if event["samples"]} == expected["events"]
    else:
        assert sum(event["samples"] for event in events.values()) == expected["records"]["SAMPLE"]


@each_file
def test_real_samples_encode_to_the_bytes_that_they_came_from(name):
    with opened((FOLDER / name).read_bytes()) as reader:
        runs = (item for item in reader.items() if item.kind == kinds.SAMPLE)
        raws = [raw for run in runs for raw in run.records()][:200]
        assert raws
        for raw in raws:
            again = encoded(reader.decode(raw), reader.event_of(raw).attr)
            assert raw.data[:6] == again[:6]
            assert raw.data[8:].startswith(again[8:])  # the fields after the call chain are not decoded


@each_file
def test_an_export_of_a_gzipped_stream_keeps_the_events(name):
    data = (FOLDER / name).read_bytes()
    events = stats(gzip.compress(data, 1), pipe=True)["events"]
    assert stats(exported(data, "zstd"))["events"] == events == stats(data)["events"]


def test_unused_mappings_are_dropped():
    data = (FOLDER / "perfprofd/canned.perf.data").read_bytes()
    plain, zipped = (exported(data, compress, used_mappings=True) for compress in ("none", "gzip"))
    assert gzip.decompress(zipped) == plain
    for found in (stats(plain), stats(zipped)):
        assert found["records"] == {"MMAP": 48, "COMM": 1033, "EXIT": 26, "FORK": 15, "SAMPLE": 19_986}
        assert found["total"] == 21_108


def test_mappings_that_only_a_call_chain_hits_are_kept():
    data = (FOLDER / "perfprofd/callchain.canned.perf.data").read_bytes()
    assert stats(exported(data, "none", used_mappings=True))["total"] == 2224


@pytest.mark.parametrize(
    "name", ["simpleperf/perf_with_callchain_record.data", "quipper/perf.data.intel_pt-4.14"]
)
def test_unknown_records_and_their_payloads_are_kept(name):
    data = (FOLDER / name).read_bytes()
    assert bytes_in(exported(data, "zstd")) == bytes_in(data)


@pytest.mark.needs("perf")
@pytest.mark.parametrize(
    "name", ["linux-perf-data/fibo.compressed2.pipe.data", "quipper/perf.data.piped.hw_and_sw-3.4"]
)
def test_perf_reads_the_export_of_a_pipe(name, tmp_path):
    (tmp_path / "out").write_bytes(exported((FOLDER / name).read_bytes(), "zstd"))
    report = " ".join(perf_report(tmp_path / "out", "--stats").split())
    assert f"SAMPLE events: {EXPECTED[name]['records']['SAMPLE']} " in report
