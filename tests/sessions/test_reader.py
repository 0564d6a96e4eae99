"""Files as they arrive: converted, damaged, or not sessions at all."""

import codecs
import gzip
import io
import os
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace

import pytest
import zstandard

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Frame, Profile
from pytest_pmu.sessions import limits
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import capture_of, command, measured, saved, session_of

MEASUREMENTS = (measured("größe", 1000), measured("b", 2000))
SESSION = session_of(*MEASUREMENTS)


@pytest.fixture
def plain(tmp_path):
    return saved(tmp_path / "s.jsonl", *MEASUREMENTS)


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name.replace("_", "."), content)
    return archive.getvalue()


HARMLESS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "no last newline": bytes.rstrip,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b" \n\n"),
    "unescaped": lambda data: data.replace(rb"\u00f6", "ö".encode()),
    "unsorted": lambda data: b"".join(data.splitlines(True)[n] for n in (0, 1, 3, 2, 4)),
    "artifact": lambda data: zipped(run_jsonl=data, report_html=b""),
    "recompressed": zstandard.compress,
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_gives_the_same_session(plain, change):
    plain.write_bytes(HARMLESS[change](plain.read_bytes()))
    assert read_session(plain) == SESSION


REFUSED = {
    "is empty": lambda data: b"",
    "no end marker": lambda data: b"".join(data.splitlines(True)[:-1]),
    "at line 4, it is truncated": lambda data: data[:-40],
    "format 2, from a later pytest-pmu": lambda data: data.replace(b'"version":1', b'"version":2'),
    "merge conflict at line 3": lambda data: data.replace(b'{"test', b'<<<<<<< HEAD\n{"test', 1),
    "merge conflict at line 1": lambda data: b"<<<<<<< HEAD\n" + data,
    "git lfs pull": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n",
    "second measurement of 'test_x.py::b'": lambda data: data.replace(rb"gr\u00f6\u00dfe", b"b"),
    "`pytest-pmu merge`": lambda data: data + data,
    "after its end marker": lambda data: data + data.splitlines(True)[2],
    "indented JSON": lambda data: b'{\n  "rows": []\n}\n',
    "not a pytest-pmu session": lambda data: b"<!doctype html>\n",
    "pytest-pmu capture": lambda data: b"PERFILE2" + bytes(100),
    "gzip": gzip.compress,
    "with 2 session files": lambda data: zipped(a_pmu=data, b_pmu=data),
    "with 0 session files": lambda data: zipped(),
    "zip archive that cannot be read": lambda data: zipped(a_pmu=data)[:-30],
    '"value" must be a number': lambda data: data.replace(b"2000", b"NaN"),
    "figure -5, and only a metric": lambda data: data.replace(b"2000", b"-5"),
    "figure -6, and only a metric": lambda data: data.replace(b"2000", b'2000,"rounds":[1,-6]'),
    "figure -0.5, and only a metric": lambda data: data.replace(b"2000", b'2000,"first":-0.5'),
    '"noise" must be a number from 0': lambda data: data.replace(b"2000", b'2000,"noise":-1'),
    '"drift" must be a number from 0': lambda data: data.replace(b"2000", b'2000,"drift":-1'),
    '"raw" must be a whole number from 0': lambda data: data.replace(b"2000", b'2000,"raw":-1'),
    '"running" must be a whole number from 0': lambda data: data.replace(b"2000", b'2000,"running":-1'),
    '"warmup" must be a whole number from 0': lambda data: data.replace(b'"region"', b'"warmup":-1,"region"'),
    '"value" is missing': lambda data: data.replace(b'"value"', b'"valve"'),
    '"kind" must be one of': lambda data: data.replace(b'"exact"', b'"exakt"'),
    "not defined on an earlier line": lambda data: data.replace(b'"id":"', b'"id":"x'),
    "at line 3, it is not JSON": lambda data: data.replace(b"2000", b"2,000"),
    "not UTF-8": lambda data: data.replace(rb"\u00f6", b"\xf6"),
    "number too long": lambda data: data.replace(b"2000", b"9" * 5000),
    "brackets too deep": lambda data: data.replace(b"2000", b"[" * 200_000),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_baseline_gets_one_message_and_is_left_as_it_was(plain, tmp_path, cause):
    good = saved(tmp_path / "good.pmu", measured("b", 3000))
    plain.write_bytes(content := REFUSED[cause](plain.read_bytes()))
    for words in (
        ("show", plain),
        ("diff", plain, good),
        ("accept", plain, good),
        ("merge", "-o", plain, plain),
    ):
        outcome = command(*words)
        assert (outcome.status, outcome.out) == (2, "")
        assert cause in outcome.err
        assert str(plain) in outcome.err
        assert outcome.err.count("\n") == 1
    assert plain.read_bytes() == content


@pytest.mark.parametrize(
    ("was", "now", "cause"),
    [
        (b"[777]", b"[7.5]", "a whole number for each stack"),
        (b"[777]", b"[true]", "a whole number for each stack"),
        (b"[777]", b"[-%b]" % (b"7" * 101), "a whole number for each stack"),
        (b"[777]", b"[]", "a whole number for each stack"),
        (b'["parse",', b"[", "a frame must be"),
    ],
)
def test_damage_in_the_profile_of_an_unchanged_test_is_refused(tmp_path, was, now, cause):
    profile = Profile("instructions", {(Frame("parse", own=True),): 777})
    good = saved(tmp_path / "good.jsonl", replace(measured("a", 1000), profiles=(profile,)))
    (tmp_path / "bad.jsonl").write_bytes(good.read_bytes().replace(was, now))
    outcome = command("diff", tmp_path / "bad.jsonl", good)
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    assert "does not exist" in command("show", tmp_path / "none").err
    assert "is a folder" in command("show", tmp_path).err


@pytest.mark.parametrize("name", ["s.pmu", "s.jsonl"])
def test_every_truncation_is_refused(tmp_path, name):
    path = saved(tmp_path / name, *MEASUREMENTS, measured("c", capture=capture_of(b"samples")))
    whole = path.read_bytes().removesuffix(b"\n" if name == "s.jsonl" else b"")
    for size in reversed(range(len(whole))):
        os.truncate(path, size)
        with pytest.raises(SessionError):
            read_session(path)


def test_no_flipped_bit_changes_a_figure_or_a_capture(tmp_path):
    path = saved(tmp_path / "s.pmu", measured("a", capture=capture_of(b"samples")))
    whole, expected = path.read_bytes(), read_session(path)
    harmless = 0
    with path.open("r+b", buffering=0) as file:
        for bit in range(len(whole) * 8):
            damaged = bytearray(whole)
            damaged[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(damaged)
            try:
                session = read_session(path)
                payloads = [each.capture.load() for each in session.measurements]
            except SessionError:
                continue
            assert (session, payloads) == (expected, [b"samples"])
            harmless += 1
    assert harmless < len(whole) * 8 / 50  # zstd has a few bits that mean nothing


def test_a_zipped_artifact_keeps_its_captures(tmp_path):
    path = saved(tmp_path / "s.pmu", measured("a", capture=capture_of(b"samples")))
    path.write_bytes(zipped(run_pmu=path.read_bytes()))
    assert read_session(path).measurements[0].capture.load() == b"samples"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_session_can_come_through_a_pipe(plain, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[plain.read_bytes()], daemon=True).start()
    assert read_session(pipe) == SESSION


def bomb(header, mebibyte, times):
    return zstandard.compress(header) + zstandard.compress(mebibyte) * times


BOMBS = {
    "more than 2,048 MiB": lambda header: bomb(header, b" " * (limits.MIB - 1) + b"\n", 20_000),
    "more than 2,000,000 lines": lambda header: bomb(header, b"\n" * limits.MIB, 1000),
    "2,000,000 lines": lambda header: bomb(b"", b"\n" * limits.MIB, 1000),
    "line of more than 16 MiB": lambda header: bomb(header, b"x" * limits.MIB, 1000),
    "more than 16 MiB": lambda header: bomb(b"", b"x" * limits.MIB, 20_000),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
@pytest.mark.parametrize("cause", BOMBS)
def test_a_file_past_the_limits_is_refused_in_little_memory_and_time(plain, cause):
    plain.write_bytes(BOMBS[cause](plain.read_bytes().splitlines(True)[0]))
    # Processor time, which a busy machine does not stretch.
    capped = f'ulimit -v {300 * 1024} && ulimit -t 15 && exec "$@"'
    argv = ["sh", "-c", capped, "sh", sys.executable, "-m", "pytest_pmu", "show", plain]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert cause in result.stderr
    assert "over the limit" in result.stderr


def test_an_archive_is_not_unpacked_past_the_limit(plain, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IN_MEMORY", limits.MIB)
    plain.write_bytes(zipped(a_pmu=bytes(2 * limits.MIB)))
    with pytest.raises(SessionError, match="is over 1 MiB"):
        read_session(plain)
