"""The cache by itself: its folder, its key, and what a cached figure may confirm."""

import os
import time
from types import SimpleNamespace

import pytest

from pytest_pmu.against import cache
from pytest_pmu.against.cache import Cache, cache_key
from pytest_pmu.against.invocation import Command, Invocation
from pytest_pmu.against.revision import Facts
from pytest_pmu.measure.settle import unconfirmed
from pytest_pmu.workers.start import Start
from tests.sessions.builders import count, measured
from tests.sessions.repository import Repository

TEST = "test_x.py::a"


@pytest.fixture
def entry():
    return {TEST: [measured(TEST, 1000)]}, Facts(gated=[TEST], pins=[["gear", "==1"]])


def place(tmp_path, key="key"):
    return Cache(tmp_path / ".pmu/cache", "c" * 40, key)


def test_an_entry_holds_until_it_is_old(tmp_path, entry, monkeypatch):
    place(tmp_path).store(*entry)
    assert place(tmp_path).load() == entry
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + cache.LONGEST_USE + 1)
    assert place(tmp_path).load() is None


def test_no_damage_gives_other_results(tmp_path, entry):
    place(tmp_path).store(*entry)
    (file,) = tmp_path.glob(".pmu/cache/*.gz")
    whole = file.read_bytes()
    for at in range(10, len(whole)):  # gzip's header holds nothing of ours
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert place(tmp_path).load() in (None, entry)


@pytest.mark.parametrize("limit", ["MOST_ENTRIES", "MOST_BYTES"])
def test_the_entry_that_was_used_longest_ago_goes_first(tmp_path, entry, monkeypatch, limit):
    for key in "ab":
        place(tmp_path, key).store(*entry)
    files = list(tmp_path.glob(".pmu/cache/*.gz"))
    for file in files:
        os.utime(file, (0, 0))
    place(tmp_path, "a").load()
    monkeypatch.setattr(cache, limit, 2 if limit == "MOST_ENTRIES" else 2.5 * files[0].stat().st_size)
    place(tmp_path, "c").store(*entry)
    assert place(tmp_path, "a").load() == place(tmp_path, "c").load() == entry
    assert place(tmp_path, "b").load() is None


@pytest.mark.needs("git")
def test_the_key_follows_the_tests_settings_and_command_but_not_the_code_or_the_job(project):
    Repository(project)
    root = project.path

    def key(*arguments, command=None, **variables):
        start = Start(("python",), arguments, root, variables, (), root, root)
        return cache_key(Invocation(start, command=command), "c" * 40)

    first = key()
    project.write("shelf.py", "")
    assert key("-vv", "--pmu-against", "main", "--pmu-report=x.md", GITHUB_RUN_ID="2") == first
    keys = [first, key("-k", "a"), key(ROWS="2"), key(command=Command("make", "--pmu-build"))]
    keys.append(key(PYTEST_ADDOPTS="--pmu-rounds=1"))
    for file in ("tests/test_x.py", "tests/data.txt", "conftest.py", "pytest.ini", "requirements.txt"):
        project.write(file, "# changed")
        keys.append(key())
    assert len(set(keys)) == len(keys)


MEMORY = count(5_000_000, "peak-memory", extra=True)
CYCLES = count(1000, "cycles", backend="perf", kind="varying")


def is_confirmed(cached, new, tolerances=(), **fields):
    then = {TEST: [measured(TEST, readings=cached, **fields)]} if cached else {}
    now = {TEST: [measured(TEST, readings=new)]} if new else {}
    return not unconfirmed([SimpleNamespace(id=TEST)], then, now, tolerances)


def test_equal_counts_are_confirmed():
    assert is_confirmed([count(100_000), MEMORY], [count(100_001), MEMORY])


@pytest.mark.parametrize(
    ("cached", "new"),
    [
        pytest.param([count(100_000)], [count(110_000)], id="a rise"),
        pytest.param([count(100_000)], [count(90_000)], id="a fall"),
        pytest.param([], [count(100_000)], id="it could not run"),
        pytest.param([count(100_000)], [], id="today it does not run"),
        pytest.param([count(None, reason="busy")], [count(100_000)], id="not counted"),
        pytest.param([count(100_000)], [count(100_000), MEMORY], id="a figure was lacking"),
        pytest.param(
            [count(100_000), MEMORY._replace(value=None, reason="no compiler")],
            [count(100_000), MEMORY],
            id="a figure was not counted",
        ),
        pytest.param([count(100_000, "bytecodes", "python")], [count(100_000)], id="another back end"),
    ],
)
def test_anything_else_is_measured_again(cached, new):
    assert not is_confirmed(cached, new)


def test_so_is_a_count_from_other_conditions_and_a_gated_figure_of_the_moment():
    assert not is_confirmed([count(100_000)], [count(100_000)], conditions={"libc": "musl"})
    assert not is_confirmed([CYCLES], [CYCLES], ("cycles=5%",))
