"""`pytest-pmu capture` on files and sessions that are made to order."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from pytest_pmu.cli import main
from pytest_pmu.model import Capture, Frame, Measurement, Profile, Reading, Session
from pytest_pmu.profiles.payload import pack
from pytest_pmu.sessions.writer import write_session
from tests.perfdata.making import capture, mapping, piped, sample, stats

RECORDS = [mapping("/gone/libx.so"), mapping("/gone/unused.so", 0x9000), *[sample(0x1010)] * 5]
TEST = Frame("test_it", "", "test_it.py", 1, True)
PARSE = Frame("parse", "", "src/parse.py", 88, True)
EVAL = Frame("_PyEval_EvalFrameDefault", "python3.11")
HASH = Frame("hash", "_fast.so", "src/fast.c", 10, True)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(["capture", *words]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "json" in words else " ".join((out + err).split())

    return run


def sampled(test, counts, region=None, event="cpu-clock", lost=0):
    profile = Profile(event, {stack: 1000 * count for stack, count in counts.items()}, counts)
    payload = pack([profile], [], capture(RECORDS, level=3))
    taken = Capture((event,), sum(counts.values()), lost, 0, lambda: payload)
    return Measurement(f"test_it.py::{test}", region, "perf", (Reading("page-faults", 1),), capture=taken)


@pytest.fixture
def session(tmp_path):
    def write(name, *measurements):
        write_session(tmp_path / name, Session({}, measurements))

    write(
        "s.pmu",
        sampled("test_a", {(TEST, PARSE, EVAL): 300, (TEST, PARSE, HASH): 100}),
        sampled("test_b", {(TEST, HASH): 50}, "inner", lost=7),
    )
    return write


def costs(document):
    return [(row["function"], row["samples"], row["period"]) for row in document["functions"]]


def test_stats(command, tmp_path):
    (tmp_path / "x").write_bytes(capture(RECORDS, level=5))
    document = command("stats", "x", "--format", "json")
    assert document["records"] == {"SAMPLE": 5, "MMAP2": 2, "COMPRESSED": 1}
    assert document["events"] == [{"name": "cpu-clock", "samples": 5, "period": 5000}]
    assert (document["compression"]["type"], document["compression"]["level"]) == ("zstd", 5)
    assert "zstd, level 5" in command("stats", "x")
    assert command("stats", "x", "x", "--format", "json")["records"]["SAMPLE"] == 10


@pytest.mark.parametrize("data", [piped(RECORDS), gzip.compress(capture(RECORDS))], ids=["pipe", "gzip"])
def test_standard_input(data, tmp_path):
    def run(*words):
        argv = [sys.executable, "-m", "pytest_pmu", "capture", *words]
        return subprocess.run(argv, input=data, stdout=subprocess.PIPE, check=True).stdout

    (row,) = json.loads(run("top", "-", "--format", "json"))["functions"]
    assert (row["function"], row["object"], row["samples"]) == ("[unknown]", "libx.so", 5)
    assert stats(run("export", "-", "--used-mappings", "-o", "/dev/stdout"))["records"]["MMAP2"] == 1


def test_a_truncated_file_gives_its_first_part_and_status_2(command, tmp_path):
    (tmp_path / "x").write_bytes(piped(RECORDS)[:-3])
    document = command("stats", "x", "--format", "json", status=2)
    assert document["records"]["SAMPLE"] == 4
    assert "truncated at offset" in document["truncated"]
    assert "truncated at offset" in command("export", "x", "-o", "rest.data", status=2)
    assert command("stats", "rest.data", "--format", "json")["records"]["SAMPLE"] == 4


def test_a_damaged_file_replaces_no_export(command, tmp_path):
    (tmp_path / "x").write_bytes(piped(RECORDS) + bytes(16))
    (tmp_path / "out").write_text("earlier")
    assert "x is damaged at offset" in command("export", "x", "-o", "out", status=2)
    assert (tmp_path / "out").read_text() == "earlier"


def test_top_of_a_session_needs_no_binaries(command, session):
    assert costs(command("top", "s.pmu", "--format", "json")) == [
        ("parse", 300, 300_000),
        ("hash", 150, 150_000),
    ]
    assert costs(command("top", "s.pmu", "--test", "test_b", "--format", "json")) == [("hash", 50, 50_000)]
    text = command("top", "s.pmu", "--limit", "1")
    assert "66.67% 300 300,000 src/parse.py:88 parse" in text
    assert "7 samples were lost" in text
    assert "hash" not in text


def test_diff_is_of_absolute_costs_over_the_shared_tests(command, session):
    doubled = {(TEST, PARSE, EVAL): 600, (TEST, PARSE, HASH): 110}
    session("new.pmu", sampled("test_a", doubled, event="cpu-clock/period=1000/"))
    document = command("diff", "s.pmu", "new.pmu", "--format", "json")
    rows = [(row["function"], row["delta"], row["significant"]) for row in document["functions"]]
    assert rows == [("parse", 300_000, True), ("hash", 10_000, False)]
    assert "test_b (region inner): left out" in document["notes"][0]
    assert "+10,000 ~ 100,000 110,000" in command("diff", "s.pmu", "new.pmu")


def test_diff_of_a_session_and_a_file_warns_that_names_differ(command, session, tmp_path):
    (tmp_path / "x").write_bytes(capture(RECORDS))
    assert "only a session has Python names" in command("diff", "s.pmu", "x")


@pytest.mark.parametrize("files", [("s.pmu", "bare.pmu"), ("bare.pmu", "s.pmu")])
def test_diff_pairs_a_function_whose_file_only_one_side_knows(command, session, files):
    session("bare.pmu", sampled("test_a", {(TEST, PARSE, EVAL): 300, (Frame("hash", "_fast.so"),): 100}))
    rows = command("diff", *files, "--format", "json")["functions"]
    assert {(row["function"], row["file"], row["delta"]) for row in rows} == {
        ("parse", "src/parse.py", 0),
        ("hash", "src/fast.c", 0),
    }


def test_a_zipped_artifact_is_read_as_its_session(command, session):
    with zipfile.ZipFile("artifact.zip", "w") as archive:
        archive.write("s.pmu")
    zipped, plain = (command("top", name, "--format", "json") for name in ("artifact.zip", "s.pmu"))
    assert costs(zipped) == costs(plain) != []


def test_exports_of_a_session(command, session, tmp_path):
    command("export", "s.pmu", "--test", "test_it.py::test_a", "-o", "a.folded")
    assert (tmp_path / "a.folded").read_text().splitlines() == [
        "test_it;parse;_PyEval_EvalFrameDefault 300000",
        "test_it;parse;hash 100000",
    ]
    for out, options, kind in [("a", [], "zstd"), ("a.gz", [], "gzip"), ("b", ["--compress", "none"], None)]:
        command("export", "s.pmu", "--region", "inner", "-o", out, *options)
        found = stats((tmp_path / out).read_bytes())
        assert (found["records"]["SAMPLE"], (found["compression"] or {}).get("type")) == (5, kind)


@pytest.mark.needs("pprof")
def test_pprof_opens_the_export(command, session):
    command("export", "s.pmu", "-o", "a.pb.gz")
    argv = ["go", "tool", "pprof", "-top", "-lines", "-unit=us", "a.pb.gz"]
    report = " ".join(subprocess.check_output(argv, text=True).split())
    assert "Type: cpu-clock " in report
    assert "150us 33.33% 100% 150us 33.33% hash src/fast.c:10" in report
    assert "400us 88.89% parse src/parse.py:88" in report


def test_names_cannot_control_the_terminal_or_break_a_folded_line(command, session, tmp_path):
    session("odd.pmu", sampled("test_a", {(Frame("a;b\n\x1b[2J\udcff", "x.so"),): 1}))
    assert "a;b\\n\\x1b[2J\\udcff" in command("top", "odd.pmu")
    command("export", "odd.pmu", "-o", "odd.folded")
    assert (tmp_path / "odd.folded").read_text() == "a:b??[2J? 1000\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("top missing", "cannot read missing: No such file"),
        ("top .", "cannot read .: Is a directory"),
        ("top s.pmu --test test_it.py::test_c", "Did you mean"),
        ("top s.pmu --region outer", "It has: ['inner']"),
        ("top s.pmu --event cycles", "Name one of: cpu-clock"),
        ("top plain.jsonl", "holds no captures"),
        ("top x --test t", "not a session"),
        ("diff s.pmu cycles.pmu", "no event in common"),
        ("diff s.pmu other.pmu", "no sampled test in common"),
        ("diff - -", "only once"),
        ("export s.pmu -o out", "Choose with --test"),
        ("export s.pmu --test test_a -o s.pmu", "s.pmu, which is being read"),
        ("export x -o a.folded --compress zstd", "are for perf.data"),
    ],
)
def test_mistakes_get_the_cause_and_the_remedy(command, session, tmp_path, words, message):
    (tmp_path / "x").write_bytes(capture(RECORDS))
    session("plain.jsonl", sampled("test_a", {(HASH,): 1}))
    session("cycles.pmu", sampled("test_a", {(HASH,): 1}, event="cycles"))
    session("other.pmu", sampled("test_z", {(HASH,): 1}))
    assert message in command(*words.split(), status=2)


def test_top_of_a_perf_data_file_starts_without_the_slow_imports(project):
    (project.path / "perf.data").write_bytes(capture(RECORDS))
    script = "import sys, pytest_pmu.cli as c; assert not c.main(sys.argv[1:]); print(*sys.modules)"
    result = project.run(sys.executable, "-c", script, "capture", "top", "perf.data").expect(0)
    assert not {"pytest_pmu.model", "pytest", "elftools", "zstandard"} & set(result.out.split())
