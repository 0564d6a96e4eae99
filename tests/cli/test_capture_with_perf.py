"""perf is the judge of what we write, and of how we read what it writes."""

import ctypes
import json
import os
import re
import sys

import pytest

from pytest_pmu.cli import main
from tests.counters.sampling.sampling import fault, for_seconds, take
from tests.perfdata.making import perf, perf_report
from tests.symbols.compiling import compile_c

pytestmark = pytest.mark.needs("perf", "perf_event", "cc")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # for perf's cache of binaries


def ours(capsys, *options):
    assert main(["capture", "top", "perf.data", "--format", "json", *options]) == 0
    return json.loads(capsys.readouterr().out)["functions"]


def by_perf():
    report = perf_report("perf.data", "--no-children", "-g", "none", "-F", "sample,period,dso,sym")
    found = {}
    for samples, period, binary, function in re.findall(r"^ +(\d+) +(\d+) +(\S+) +\[.\] (\S+)", report, re.M):
        # perf 6.1 can give a function several rows.
        before = found.get((binary, function), (0, 0))
        found[binary, function] = before[0] + int(samples), before[1] + int(period)
    return found


def assert_top_functions_agree(rows):
    theirs = by_perf()
    named = [row for row in rows if row["function"] != "[unknown]" and not row["object"].startswith("[")][:10]
    assert len(named) >= 2
    for row in named:
        assert theirs[row["object"], row["function"]] == (row["samples"], row["period"])
    assert sum(row["samples"] for row in rows) == sum(samples for samples, _ in theirs.values())


@pytest.mark.parametrize("spec", ["cpu-clock", "{cpu-clock,page-faults/period=5/}"])
def test_perf_reads_our_exports_alike(tmp_path, spec):
    native = ctypes.CDLL(compile_c(tmp_path))
    taken = take(lambda: (fault(200), for_seconds(0.1, lambda: native.work(5))), spec)
    (tmp_path / "taken").write_bytes(taken.perf_data)
    for compress in ("zstd", "none"):
        assert main(["capture", "export", "taken", "-o", compress, "--compress", compress]) == 0
    header = perf_report("zstd", "--header", "--stats")
    assert re.search(r"compressed : Zstd, level = 3, ratio = \d+", header)
    assert re.search(r"COMPRESSED events: +[1-9]", header)
    assert re.search(rf"SAMPLE events: +{taken.capture.samples} ", header)
    assert "COMPRESSED events" not in perf_report("none", "--header", "--stats")
    assert str(tmp_path / "libwork.so") in perf("buildid-list", "-i", "zstd")
    perf("inject", "-i", "zstd", "-o", "injected")
    report = perf_report("zstd")
    assert report == perf_report("none") == perf_report("injected")
    assert re.search(r"libwork.so +\[\.\] heavy", report)


def test_we_read_a_live_compressed_recording_with_call_chains(tmp_path, capsys):
    program = compile_c(tmp_path, name="work")
    perf("record", "-z", "-g", "--user-callchains", "-e", "cpu-clock:u", "-o", "perf.data", program)
    rows = ours(capsys, "--lines")
    assert [(row["function"], row["file"], row["line"]) for row in rows[:2]] == [
        ("heavy", "work.c", 4),
        ("light", "work.c", 8),
    ]
    assert_top_functions_agree(rows)
    assert main(["capture", "export", "perf.data", "-o", "x.folded"]) == 0
    assert re.search(r";main;(work;)?heavy \d+", (tmp_path / "x.folded").read_text())


def test_we_agree_with_perf_on_the_interpreter_and_its_children(capsys):
    work = "import json, os\nos.fork()\nfor _ in range(60): json.loads(json.dumps([*range(9000)]))\n"
    perf(
        "record",
        "-z",
        "-g",
        "--user-callchains",
        "-e",
        "cpu-clock:u",
        "-o",
        "perf.data",
        sys.executable,
        "-c",
        work,
    )
    assert_top_functions_agree(ours(capsys))


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, to sample the kernel")
def test_we_agree_with_perf_on_the_kernel(capsys):
    copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30"]
    perf("record", "-z", "-g", "-e", "cpu-clock", "-o", "perf.data", *copy)
    first, (expected, (samples, _)) = ours(capsys)[0], max(by_perf().items(), key=lambda item: item[1])
    assert (first["object"], first["function"], first["samples"]) == (*expected, samples)
