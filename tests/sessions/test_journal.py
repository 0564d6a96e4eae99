"""A run that is killed, or whose disk fills, while it records over a baseline."""

import os
import sys

import pytest

from pytest_pmu.errors import SessionError
from pytest_pmu.sessions.journal import Journal
from pytest_pmu.sessions.reader import read_session, recover
from tests.sessions.builders import capture_of, command, measured, saved, session_of
from tests.support.needs import ROOT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")
PRELUDE = f"""
import os, resource, signal, sys
sys.path.insert(0, {str(ROOT)!r})
from dataclasses import replace
from pathlib import Path
from pytest_pmu.errors import PmuError
from pytest_pmu.sessions.journal import Journal
from tests.sessions.builders import *

target = Path("base.pmu")
journal = Journal(target, session_of())
tests = [measured(f"t{{n:02}}", capture=capture_of(os.urandom(1000))) for n in range(20)]
"""


def add(journal, *measurements):
    journal.add(measurements[0].test, measurements)


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "base.pmu", session_of())
    yield journal
    journal.close()


def test_it_exists_only_from_the_first_entry_until_it_is_discarded(journal, tmp_path):
    assert not list(tmp_path.iterdir())
    add(journal, measured("a"))
    assert list(tmp_path.iterdir()) == [journal.path]
    journal.discard()
    assert not list(tmp_path.iterdir())


def test_the_last_entry_of_a_test_wins_and_an_empty_one_withdraws_it(journal):
    add(journal, measured("a", 1), measured("a", region="gone"))
    add(journal, measured("b"))
    add(journal, measured("a", 2, capture=capture_of(b"samples")))
    journal.add(measured("b").test, [])
    (kept,) = recover(journal.path).session.measurements
    assert (kept.values, kept.capture.load()) == ({"instructions": 2}, b"samples")


def test_it_is_no_baseline_until_merged(journal):
    add(journal, measured("a"))
    with pytest.raises(SessionError, match=f"pytest-pmu merge -o recovered.pmu {journal.path}"):
        read_session(journal.path)


def test_cut_anywhere_it_gives_exactly_the_tests_that_were_whole(journal):
    ends = []
    for name in "abc":
        add(journal, measured(name), measured(name, region="r", capture=capture_of(b"samples")))
        ends.append(journal.path.stat().st_size)
    for size in range(ends[-1], ends[0] - 1, -1):
        os.truncate(journal.path, size)
        assert len(recover(journal.path).session.measurements) == 2 * sum(end <= size for end in ends)


def test_merge_says_when_the_tail_is_lost(journal, tmp_path):
    add(journal, measured("a"))
    with journal.path.open("ab") as file:
        file.write(bytes(100))  # as after a power cut
    outcome = command("merge", "-o", tmp_path / "out.pmu", journal.path)
    assert outcome.status == 0
    assert "recovered 1 measurement" in outcome.err
    assert "is lost" in outcome.err


def recovered_after(project, script):
    before = saved(project.path / "base.pmu", measured("old")).read_bytes()
    result = project.run(sys.executable, project.write("record.py", PRELUDE + script))
    assert (project.path / "base.pmu").read_bytes() == before
    out = project.path / "recovered.pmu"
    assert command("merge", "-o", out, *project.path.glob("*.journal")).status == 0
    session = read_session(out)
    assert (session.passed, session.partial) == (False, True)
    assert all(len(each.capture.load()) == 1000 for each in session.measurements)
    return result, len(session.measurements)


@on_linux
def test_a_kill_in_the_middle_of_the_final_write_loses_nothing(project):
    script = """
for test in tests:
    journal.add(test.test, [test])
fatal = replace(tests[0].capture, load=lambda: os.kill(os.getpid(), signal.SIGKILL))
saved(target, *tests[:-1], replace(tests[-1], capture=fatal))
"""
    result, recovered = recovered_after(project, script)
    assert (result.status, recovered) == (-9, 20)


@on_linux
def test_a_full_disk_keeps_the_baseline_and_the_finished_tests(project):
    script = """
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))  # writes now fail part way, as on a full disk
for test in tests:
    try:
        journal.add(test.test, [test])
        print("journalled")
    except PmuError as error:
        print(error)
try:
    saved(target, *tests)
except PmuError as error:
    print(error)
"""
    result, recovered = recovered_after(project, script)
    result.expect(0).says("cannot write the journal", "cannot write base.pmu", "Nothing was replaced")
    assert 0 < recovered == result.out.count("journalled") < 20
    assert not list(project.path.glob(".*.tmp"))
