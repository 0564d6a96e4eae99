"""Progress in real runs. Each sets the delays itself, so that none depends on the machine's speed."""

import os
import re
import subprocess

import pytest

from tests.plugin.against.library import Library, code

TESTS = """
    import pytest, shelf

    @pytest.mark.pmu
    @pytest.mark.parametrize("n", range(3))
    def test_work(n):
        shelf.work()

    def test_unmeasured():
        pass
"""
# A measuring process waits until the log has its test, which only a line written meanwhile can bring about.
WAITS_FOR_ITS_LINE = """
    import pathlib, time, pytest, shelf

    @pytest.fixture
    def shown():
        for _ in range(1200):
            if "1 of 1: tests/test_shelf.py::test_slow" in pathlib.Path({log!r}).read_text():
                return
            time.sleep(0.05)
        pytest.fail("no progress was shown")

    @pytest.mark.pmu
    def test_slow(shown):
        shelf.work()
"""


def delay(project, seconds):
    setting = f"progress.IN_A_LOG = progress.ON_A_TERMINAL = ({seconds}, 0)"
    project.write("conftest.py", f"from pytest_pmu.plugin import progress\n{setting}\n")


@pytest.fixture
def library(project):
    library = Library(project)
    library.write("shelf/__init__.py", code(100))
    library.write("tests/test_shelf.py", TESTS)
    delay(project, 0)
    library.commit("First")
    return library


@pytest.mark.needs("git")
@pytest.mark.slow
def test_a_quiet_log_has_each_test_and_each_suspect_that_is_measured_again(library):
    library.write("shelf/__init__.py", code(110))
    out = library.gate("-q").expect(1, failed=3, passed=1).out
    shown = set(re.findall(r"(?m)^pmu: ([a-z ]+), (\d) of 3.*: tests/test_shelf.py::test_work\[(\d)]$", out))
    assert {("measuring", str(n + 1), str(n)) for n in range(3)} <= shown
    assert {test for activity, _, test in shown if activity == "measuring again"} == {"0", "1", "2"}
    assert "\x1b" not in out


@pytest.mark.needs("git")
@pytest.mark.parametrize(
    ("option", "line"),
    [("--pmu-against=main", "measuring on the baseline, 1 of 1"), ("--pmu-record", "measuring, 1 of 1")],
)
@pytest.mark.slow
def test_it_is_shown_for_either_side_and_under_xdist_while_a_test_runs(library, tmp_path, option, line):
    project, log = library.project, tmp_path / "log"
    project.write("tests/test_shelf.py", WAITS_FOR_ITS_LINE.format(log=str(log)))
    argv = project.pytest_argv(option, "-o", "pmu_events=bytecodes", "-p", "xdist", "-n", "1")
    with log.open("w") as file:
        subprocess.run(argv, cwd=project.path, env=project.env, stdout=file, stderr=file, check=False)
    assert "1 passed" in log.read_text() and f"pmu: {line}" in log.read_text()


def screen_of(output):
    """What a terminal shows in the end, given the few codes that are used."""
    rows, row, column, saved = [""], 0, 0, None
    for piece in re.findall(r"\x1b\[[?\d;]*\w|\x1b.|.|\n", output):
        if piece in ("\n", "\x1bD", "\x1b[B", "\x1b[A"):
            row += -1 if piece == "\x1b[A" else 1
            rows += [""] * (row + 1 - len(rows))
        elif piece == "\r":
            column = 0
        elif piece == "\x1b7":
            saved = row, column
        elif piece == "\x1b8":
            row, column = saved
        elif piece in ("\x1b[K", "\x1b[J"):
            rows[row] = rows[row][:column]
            rows = rows[: row + 1] if piece == "\x1b[J" else rows
        elif len(piece) == 1:
            rows[row] = rows[row][:column].ljust(column) + piece + rows[row][column + 1 :]
            column += 1
    return [each for each in rows if each and " passed in " not in each]


@pytest.mark.needs("git")
@pytest.mark.slow
def test_on_a_terminal_it_leaves_no_trace_and_a_short_run_has_none(library):
    project = library.project
    project.env.update(CI="", TERM="xterm")

    def on_a_terminal(seconds):
        delay(project, seconds)
        ours, theirs = os.openpty()
        argv = project.pytest_argv("--pmu-record=x.pmu", "-o", "pmu_events=bytecodes")
        chunks = []
        with (
            subprocess.Popen(argv, cwd=project.path, env=project.env, stdout=theirs),
            open(ours, "rb", 0) as file,
        ):
            os.close(theirs)
            with pytest.raises(OSError):  # how Linux ends a terminal's output
                while chunk := file.read(4096):
                    chunks.append(chunk)
        return b"".join(chunks).decode()

    long, short = on_a_terminal(0), on_a_terminal(3600)
    assert "pmu: measuring, 2 of 3" in long and "pmu: measuring" not in short
    assert screen_of(long) == screen_of(short)
