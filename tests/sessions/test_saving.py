"""Saves that are interrupted, or that meet another."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pytest_pmu.files import locked
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.writer import write_holding_lock
from tests.sessions.builders import measured, saved, session_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and /proc")

COMMAND = (sys.executable, "-m", "pytest_pmu")
MEASURED_TEST = "import pytest\n@pytest.mark.pmu(backend='python')\ndef test_recorded(): pass"
# Runs a module, and signals itself when the new file is written but not yet in place.
INTERRUPTED = """
import os, runpy, signal, sys

number, module = int(sys.argv.pop(1)), sys.argv.pop(1)
signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
os.fsync = lambda _: signal.raise_signal(number)
runpy.run_module(module, run_name="__main__")
"""


def values(path):
    return {
        each.test.split("::")[1]: each.values.get("instructions") for each in read_session(path).measurements
    }


def wait_until_blocked(process):
    """Until it waits for a lock, or has ended without doing so."""
    while process.poll() is None:
        lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        if any("->" in words and str(process.pid) in words for words in lines):
            return
        time.sleep(0.01)


@pytest.mark.parametrize("name", ["base.pmu", "base.jsonl"])
def test_accepts_and_merges_at_once_all_land(project, name):
    base = saved(project.path / name, measured("a", 1), measured("b", 1))
    saved(project.path / "new.pmu", measured("a", 2), measured("b", 2))
    saved(project.path / "c.pmu", measured("c", 2))
    saved(project.path / "d.pmu", measured("d", 2))
    (project.path / "link").symlink_to(name)
    with locked(base):
        processes = [
            project.start(*COMMAND, "accept", name, "new.pmu", "-k", "test_x.py::a"),
            project.start(*COMMAND, "accept", "link", "new.pmu", "-k", "test_x.py::b"),
            project.start(*COMMAND, "merge", "-o", name, name, "c.pmu"),
            project.start(*COMMAND, "merge", "-o", name, name, "d.pmu"),
        ]
        for process in processes:
            wait_until_blocked(process)
        write_holding_lock(base, session_of(measured("a", 1), measured("b", 1), measured("e", 2)))
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert values(base) == dict.fromkeys("abcde", 2)
    assert not list(project.path.glob(".*"))


def test_a_recording_is_not_undone_by_an_accept_that_began_earlier(project):
    project.write("test_it.py", MEASURED_TEST)
    base = saved(project.path / "base.jsonl", measured("old"))
    with locked(base):
        process = project.start(*project.pytest_argv("--pmu-record=base.jsonl"))
        wait_until_blocked(process)
        write_holding_lock(base, session_of(measured("accepted")))
    output, _ = process.communicate()
    assert (process.returncode, [*values(base)]) == (0, ["test_recorded"]), output


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("words", ["accept base.jsonl new.pmu", "merge -o base.pmu new.pmu"])
def test_a_signal_in_a_save_leaves_the_old_file_and_no_other(project, name, words):
    for file in ("base.jsonl", "base.pmu"):
        saved(project.path / file, measured("a", 1))
    saved(project.path / "new.pmu", measured("a", 2))
    before = {path: path.read_bytes() for path in project.path.iterdir()}
    number = signal.Signals[name].value
    result = project.run(sys.executable, "-c", INTERRUPTED, number, "pytest_pmu", *words.split())
    assert (result.status, result.out) == (2 if name == "SIGINT" else -number, "")
    assert {path: path.read_bytes() for path in project.path.iterdir()} == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_in_the_save_of_a_recording_leaves_the_old_file_and_the_journal(project, name):
    project.write("test_it.py", MEASURED_TEST)
    base = saved(project.path / "base.pmu", measured("old"))
    arguments = (signal.Signals[name].value, "pytest", "-p", "pmu", "--pmu-record=base.pmu")
    assert project.run(sys.executable, "-c", INTERRUPTED, *arguments).status != 0
    assert [*values(base)] == ["old"]
    assert not list(project.path.glob(".*.tmp"))
    project.command("merge", "-o", "recovered.pmu", *project.path.glob("*.journal")).expect(0)
    assert [*values(project.path / "recovered.pmu")] == ["test_recorded"]


def test_a_save_leaves_signal_handlers_and_descriptors_as_they_were(tmp_path):
    def state():
        return (
            signal.getsignal(signal.SIGTERM),
            signal.getsignal(signal.SIGHUP),
            len(os.listdir("/proc/self/fd")),
        )

    path = saved(tmp_path / "s.pmu")
    before = state()
    saved(path, measured("a"))
    assert state() == before


def test_any_thread_may_save(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        assert values(pool.submit(saved, tmp_path / "s.pmu", measured("a", 1)).result()) == {"a": 1}
