"""What is written, and that it reads back."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import zstandard

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Frame, Note, Profile, Status
from pytest_pmu.profiles.diff import culprits
from pytest_pmu.sessions import limits
from pytest_pmu.sessions.codec import measurement_from_json, measurement_to_json
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.slimming import slim
from pytest_pmu.sessions.writer import write_session
from tests.sessions.builders import capture_of, command, count, measured, own, profile_of, saved, session_of
from tests.sessions.sample import PAYLOAD, SAMPLE

DATA = Path(__file__).with_name("data")
both_forms = pytest.mark.parametrize("name", ["s.pmu", "s.jsonl"])


def test_format_1_compressed_is_still_read():
    session = read_session(DATA / "format-1.pmu")
    assert session == SAMPLE
    assert session.measurements[1].capture.load() == PAYLOAD


def test_format_1_plain_is_still_read():
    session = read_session(DATA / "format-1.jsonl")
    assert replace(session, measurements=()) == replace(SAMPLE, measurements=())
    parse, serve = session.measurements
    assert replace(parse, profiles=()) == replace(SAMPLE.measurements[0], profiles=())
    assert {stack[-1].function: cost for stack, cost in parse.profiles[0].costs.items()} == {
        "parse_header": 1200000,
        "memcpy": 4331,
    }
    assert serve.readings == SAMPLE.measurements[1].readings
    assert serve.capture is None
    assert "2 samples were lost, and 8 kept" in [note.text for note in serve.notes]


ADDED_SINCE_THE_FIRST_RELEASE = session_of(
    measured("a", notes=(Note("lazy-result", "one"), Note("", "two")), preceded_by="9f", lazy_imports=True),
    statuses={"z": Status("skipped", "no network"), "b": Status("deselected")},
    strict=True,
    errors=(Note("nothing-measured", "why"),),
)


@both_forms
def test_statuses_errors_and_codes_read_back(tmp_path, name):
    write_session(tmp_path / name, ADDED_SINCE_THE_FIRST_RELEASE)
    assert read_session(tmp_path / name) == ADDED_SINCE_THE_FIRST_RELEASE


def test_the_keys_of_statuses_errors_and_codes(tmp_path):
    write_session(tmp_path / "s.jsonl", ADDED_SINCE_THE_FIRST_RELEASE)
    header, _, *statuses, measurement, _ = map(json.loads, (tmp_path / "s.jsonl").read_text().splitlines())
    assert (header["strict"], header["errors"]) == (True, [{"code": "nothing-measured", "text": "why"}])
    assert statuses == [
        {"record": "status", "id": "b", "kind": "deselected"},
        {"record": "status", "id": "z", "kind": "skipped", "cause": "no network"},
    ]
    assert (measurement["notes"], measurement["note_codes"]) == (["one", "two"], ["lazy-result", ""])
    assert (measurement["preceded_by"], measurement["lazy_imports"]) == ("9f", True)


def test_a_status_of_a_later_kind_is_ignored(tmp_path):
    path = saved(tmp_path / "s.jsonl", statuses={"a": Status("later"), "b": Status("failed")})
    assert read_session(path).statuses == {"b": Status("failed")}


def test_format_1_is_still_written_with_the_same_keys(tmp_path):
    write_session(tmp_path / "s.pmu", SAMPLE)

    def lines(path):
        stream = zstandard.ZstdDecompressor().stream_reader(path.read_bytes(), read_across_frames=True)
        return stream.read().splitlines()

    assert lines(tmp_path / "s.pmu") == lines(DATA / "format-1.pmu")


def test_a_measurement_crosses_processes_with_its_capture():
    for measurement in SAMPLE.measurements:
        received = measurement_from_json(json.loads(json.dumps(measurement_to_json(measurement))))
        assert received == measurement
    assert received.capture.load() == PAYLOAD


def test_keys_and_records_of_later_versions_are_ignored(tmp_path):
    records = [
        json.loads(line) | {"later": [1]} for line in (DATA / "format-1.jsonl").read_text().splitlines()
    ]
    records[2]["readings"][0]["later"] = {}
    records[2]["profiles"][0]["frames"][0].append("later")
    records.insert(1, {"record": "later", "test": 5})
    (tmp_path / "s").write_text("".join(json.dumps(record) + "\n" for record in records))
    assert read_session(tmp_path / "s") == read_session(DATA / "format-1.jsonl")


def test_the_order_of_keys_does_not_matter(tmp_path):
    records = [json.loads(line) for line in (DATA / "format-1.jsonl").read_text().splitlines()]
    for last in records[2].copy():
        reordered = {key: value for key, value in records[2].items() if key != last} | {
            last: records[2][last]
        }
        lines = [
            json.dumps(record, separators=(",", ":")) for record in (*records[:2], reordered, *records[3:])
        ]
        (tmp_path / "s").write_bytes(zstandard.compress("\n".join(lines).encode()))
        assert read_session(tmp_path / "s") == read_session(DATA / "format-1.jsonl")


def test_a_bad_profile_behind_a_good_checksum_is_refused_when_it_is_used(tmp_path):
    text = (DATA / "format-1.jsonl").read_bytes().replace(b'"costs":[1200000', b'"costs":[null')
    (tmp_path / "s").write_bytes(zstandard.compress(text))
    assert 'at line 3, "costs" must' in command("show", tmp_path / "s", "--format", "html").err


@pytest.mark.parametrize(("written", "renamed"), [("s.pmu", "s.jsonl"), ("s.jsonl", "s.pmu")])
def test_the_content_decides_the_form(tmp_path, written, renamed):
    path = saved(tmp_path / written, measured("a")).rename(tmp_path / renamed)
    assert read_session(path) == session_of(measured("a"))


@pytest.mark.needs("zstd")
def test_zstd_reads_the_lines_and_passes_over_captures(tmp_path):
    path = saved(tmp_path / "s.pmu", measured("a", capture=capture_of(os.urandom(50_000), lost=3)))
    text = subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout
    header, _, measurement, end = map(json.loads, text.splitlines())
    assert (header["version"], measurement["test"], end) == (1, "test_x.py::a", {"record": "end"})
    assert "XXH64" in subprocess.run(["zstd", "-lv", path], capture_output=True, text=True).stdout

    (tmp_path / "copy").write_bytes(text)
    (copy,) = read_session(tmp_path / "copy").measurements
    assert (copy.values, copy.capture) == ({"instructions": 1000}, None)
    assert copy.notes == (Note("samples-lost", "3 samples were lost, and 100 kept"),)


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes read")
def test_show_and_diff_never_read_captures(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    path = saved(tmp_path / "s.pmu", measured("a", capture=capture_of(os.urandom(4 << 20))))
    for words in (("show", path), ("diff", path, path)):
        command(*words)  # for its imports
        before = bytes_read()
        assert command(*words).status == 0
        assert bytes_read() - before < 20_000


def test_a_capture_is_never_taken_from_a_file_that_was_replaced(tmp_path):
    path = saved(tmp_path / "s.pmu", measured("a", capture=capture_of(b"first")))
    (measurement,) = read_session(path).measurements
    saved(path, measured("a", capture=capture_of(b"other")))
    with pytest.raises(SessionError, match="not the one that was recorded"):
        measurement.capture.load()


def test_the_plain_form_is_sorted_and_shares_conditions(tmp_path):
    measurements = (measured("b"), measured("a", region="r"), measured("a"))
    write_session(tmp_path / "s.jsonl", replace(session_of(), measurements=measurements))
    text = (tmp_path / "s.jsonl").read_text()
    lines = [json.loads(line) for line in text.splitlines()[2:-1]]
    assert [(line["test"][-1], line["region"]) for line in lines] == [("a", None), ("a", "r"), ("b", None)]
    assert text.count("glibc") == 1


def wide_profile(**changes):
    costs = {f"test;f{n};lib.g{n}": 1000 + n for n in range(300)} | {f"test;f{n}": 10 * n for n in range(300)}
    return profile_of({stack: cost + changes.get(stack, 0) for stack, cost in costs.items()})


def test_a_plain_profile_is_small_and_blames_the_same_functions(tmp_path):
    path = saved(tmp_path / "s.jsonl", measured("a", profiles=(wide_profile(),)))
    assert path.stat().st_size < 4000
    stored = read_session(path).measurements[0].profiles
    grown = [wide_profile(**{"test;f299;lib.g299": 50_000, "test;f290": 20_000})]
    assert len(culprits(stored, grown)) == 3
    assert culprits(stored, grown) == culprits([wide_profile()], grown)
    assert culprits(stored, [wide_profile()]) == ()


def test_a_function_that_the_plain_profile_left_out_is_blamed_for_no_more_than_it_grew():
    stored = slim(measured("a", profiles=(wide_profile(),))).profiles
    (culprit,) = culprits(stored, [wide_profile(**{"test;f5": 50_000})])
    assert (culprit.frame.function, culprit.at_least) == ("f5", True)
    assert 45_000 < culprit.delta <= 50_000


def test_abridging_keeps_the_interpreter_apart_when_a_library_calls_it():
    def profile(cost):
        stack = (own("f"), Frame("g", "numpy.so"), Frame("PyFloat_FromDouble", "libpython3.11.so"))
        return (Profile("instructions", {stack: cost}),)

    stored = slim(measured("a", profiles=profile(100))).profiles
    assert culprits(stored, profile(150)) == culprits(profile(100), profile(150))


@both_forms
@pytest.mark.parametrize(
    "test", ["größe", "名前", "😀", "\udcff", "\ud800", "a\nb\r", "\u2028", "\0", "<<<<<<<"]
)
def test_ids_may_hold_any_text(tmp_path, name, test):
    measurement = measured(test, region=test, notes=(Note("", test),))
    assert read_session(saved(tmp_path / name, measurement)).measurements == (measurement,)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 10**400, -5])
def test_an_impossible_count_is_stored_as_not_counted(tmp_path, value):
    path = saved(
        tmp_path / "s.pmu", measured("a", readings=[count(value, rounds=(value,), noise=value, raw=-1)])
    )
    (reading,) = read_session(path).measurements[0].readings
    assert reading.value is None
    assert "out of range" in reading.reason


def test_a_metric_may_be_negative(tmp_path):
    measurement = measured(
        "a", readings=[count(-0.5, "gain", kind="metric", rounds=(-1, 0), first=-2, noise=2)]
    )
    assert read_session(saved(tmp_path / "s.jsonl", measurement)).measurements == (measurement,)


@pytest.mark.parametrize("created", ["2026-01-05T16:01:00+05:30", "2026-01-05 05:31:00-0500"])
def test_a_time_in_another_zone_is_read_as_utc(tmp_path, created):
    assert read_session(saved(tmp_path / "s.jsonl", created=created)).created == "2026-01-05T10:31:00+00:00"


def test_whatever_a_hook_says_of_the_machine_is_stored(tmp_path):
    machine = {"path": Path("a"), "load": float("nan"), 5: (1, 2)}
    stored = read_session(saved(tmp_path / "s.pmu", machine=machine)).machine
    assert stored == {"path": "a", "load": "nan", "5": [1, 2]}


def test_a_profile_too_long_for_a_line_is_abridged_rather_than_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", 5000)
    path = saved(tmp_path / "s.pmu", measured("a", profiles=(wide_profile(),), capture=capture_of(b"x")))
    (measurement,) = read_session(path).measurements
    assert measurement.profiles[0].abridged
    assert measurement.capture.load() == b"x"


@both_forms
def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch, name):
    before = saved(tmp_path / name, measured("old")).read_bytes()
    with pytest.raises(SessionError, match="two measurements"):
        saved(tmp_path / name, measured("a"), measured("a"))
    monkeypatch.setattr(limits, "MAX_TEXT", 1000)
    with pytest.raises(SessionError, match="too large to read back"):
        saved(tmp_path / name, *(measured(f"t{n}") for n in range(20)))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
