"""However a run is stopped, it leaves no folder, no process and nothing in git."""

import signal
import time
from pathlib import Path

import pytest

from pytest_pmu.counters.tasks import descendants_of

pytestmark = pytest.mark.needs("git")

WAITS = """
    import os, pytest, shelf

    @pytest.mark.pmu
    def test_wait():
        if shelf.STEPS == int(os.environ["WAIT_AT"]):
            os.system(os.environ["WAIT"])
"""


@pytest.mark.parametrize(
    ("number", "during"),
    [
        (signal.SIGINT, "build"),
        (signal.SIGKILL, "build"),
        (signal.SIGTERM, "revision"),
        (signal.SIGTERM, "today"),
    ],
)
def test_a_signal(library, number, during):
    library.flat().write("shelf/__init__.py", "STEPS = 1")
    library.write("tests/test_shelf.py", WAITS)
    before, mark = library.state(), library.temporary.with_name("pid")
    # The trap shows that Ctrl-C reached the command itself, and not only the shell that waits for it.
    wait = (
        f"sh -c 'trap \"touch {mark}.told\" INT; echo $$ >{mark}.new; mv {mark}.new {mark}; sleep 300'; true"
    )
    library.project.env.update(WAIT=wait, WAIT_AT="100" if during == "revision" else "1")
    argv = library.gate_argv(*[f"--pmu-build={wait}"] * (during == "build"))
    with library.project.start(
        *argv, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(mark.exists)
        process.send_signal(number)
        output = process.communicate()[0]
    wait_until(lambda: not is_running(int(mark.read_text())))
    wait_until(lambda: not list(library.temporary.glob("*pmu-*")))
    assert mark.with_suffix(".told").exists() == (number == signal.SIGINT)
    assert "Traceback" not in output
    assert library.state() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("backfill", signal.SIGTERM),
        ("backfill", signal.SIGKILL),
        ("backfill", signal.SIGHUP),
        ("ci", signal.SIGKILL),
    ],
)
def test_a_signal_to_a_command(library, command, number):
    library.flat().write("tests/test_shelf.py", WAITS)
    mark = library.temporary.with_name("pid")
    wait = f"echo $$ >{mark}.new; mv {mark}.new {mark}; exec sleep 300"
    library.project.env.update(WAIT=wait, WAIT_AT="100")
    words = [command, "HEAD" if command == "backfill" else "--against=HEAD"]
    argv = [library.python, "-m", "pytest_pmu", *words, "--", "-p", "pmu", "--pmu-events=bytecodes"]
    with library.project.start(*argv, preexec_fn=default_signals) as process:
        wait_until(mark.exists)
        started = descendants_of(process.pid)
        process.send_signal(number)
        wait_until(lambda: not any(map(is_running, started)))
        assert "Traceback" not in process.communicate()[0]
    assert int(mark.read_text()) in started
    assert not list(library.temporary.glob("*pmu-*"))


def default_signals():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup leaves it ignored


def test_the_next_run_removes_a_folder_that_was_left(library):
    (library.temporary / "pmu-left").mkdir()
    (library.temporary / "pmu-left/pytest-pmu-against.lock").touch()
    library.flat().gate("--pmu-build=false").expect(4).says("--pmu-build failed with status 1")
    assert not list(library.temporary.glob("pmu-*"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
