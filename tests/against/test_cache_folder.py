"""The cache's folder by itself. tests/plugin/against/test_cache.py has what goes into a key."""

import contextlib
import os
import time

import pytest

from pytest_pmu.against import cache
from pytest_pmu.against.cache import Cache, Entry, Miss
from pytest_pmu.against.recording import Recording
from pytest_pmu.model import Session, Status
from tests.sessions.builders import measured


@pytest.fixture
def entry(tmp_path):
    (tmp_path / "library.so").write_text("one")
    session = Session({}, (measured("a", 1000),), statuses={"b": Status("skipped", "why")})
    return Entry(
        [Recording(session, {("library", tmp_path / "library.so")}, {"f": ["a"]}, {"b": "no"})], set()
    )


def place(tmp_path, key="key"):
    return Cache(tmp_path / ".pmu", "c" * 40, {"part": key}, tmp_path / "scratch")


def test_an_entry_holds_until_a_file_that_it_used_changes_or_it_is_old(tmp_path, entry, monkeypatch):
    place(tmp_path).store(entry)
    assert place(tmp_path).load() == entry
    with monkeypatch.context() as patch, pytest.raises(Miss, match="expired"):
        patch.setattr(time, "time", lambda now=time.time: now() + cache.LONGEST_USE + 1)
        place(tmp_path).load()
    (tmp_path / "library.so").write_text("two")
    with pytest.raises(Miss, match=r"library\.so"):
        place(tmp_path).load()


def test_no_damage_gives_other_results(tmp_path, entry):
    place(tmp_path).store(entry)
    (file,) = tmp_path.glob(".pmu/cache/*.gz")
    whole = file.read_bytes()
    for at in range(10, len(whole)):  # gzip's header holds nothing of ours
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            with contextlib.suppress(Miss):
                assert place(tmp_path).load() == entry


@pytest.mark.parametrize("limit", ["MOST_ENTRIES", "MOST_BYTES"])
def test_the_entry_that_was_used_longest_ago_goes_first(tmp_path, entry, monkeypatch, limit):
    for key in "ab":
        place(tmp_path, key).store(entry)
    files = list(tmp_path.glob(".pmu/cache/*.gz"))
    for file in files:
        os.utime(file, (0, 0))
    place(tmp_path, "a").load()
    monkeypatch.setattr(cache, limit, 2 if limit == "MOST_ENTRIES" else 2.5 * files[0].stat().st_size)
    place(tmp_path, "c").store(entry)
    assert place(tmp_path, "a").load() == place(tmp_path, "c").load() == entry
    with pytest.raises(Miss):
        place(tmp_path, "b").load()
