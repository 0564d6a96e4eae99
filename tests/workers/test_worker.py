"""The measuring process: how it is pinned, and how it may end."""

import glob
import os
import signal
import sys
import time

import pytest

from tests.support.backends import EXACT, LIBRARY, PYTHON
from tests.support.project import NO_NATIVE_CHECK

RECORD = ("--pmu-record=base.pmu", NO_NATIVE_CHECK, *PYTHON.options)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(autouse=True)
def library(project):
    project.write("library.py", LIBRARY)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_hashes_and_addresses_repeat(project):
    project.write(
        "test_it.py",
        """
        import gc, random, pytest
        from library import note

        @pytest.mark.pmu(rounds=1, warmup=0)
        def test_it():
            assert not gc.isenabled()
            note(f"{hash('text')} {random.random()} {id(None)}")
        """,
    )
    for seed in ("1", "random"):
        project.env["PYTHONHASHSEED"] = seed
        project.pytest(*RECORD).expect(0, passed=1)
    first, second = (line.split() for line in project.read("events.txt").splitlines())
    assert first[:2] == second[:2]
    # A container may forbid fixing the addresses, and then the session must say so.
    assert first[2] == second[2] or project.measurements("base.pmu")[0]["unpinned"] == ["address layout"]


@pytest.mark.parametrize("backend", EXACT)
def test_a_death_fails_one_test_and_the_rest_go_on(project, backend):
    project.write(
        "test_it.py",
        """
        import os, signal, pytest
        pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

        def test_before(): pass
        def test_crashes(): os.kill(os.getpid(), signal.SIGSEGV)
        def test_exits(): os._exit(3)
        def test_after(): pass
        """,
    )
    project.pytest("--pmu-record=a.pmu", "--junitxml=junit.xml", *backend.options).expect(
        1, passed=2, failed=2
    )
    cases = project.cases()
    assert "SIGSEGV" in cases["test_crashes"].message
    assert "status 3" in cases["test_exits"].message
    assert project.values("a.pmu", backend.event).keys() == {"test_before", "test_after"}


def test_keyword_and_last_failed_select_and_exitfirst_stops_only_the_reporting(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import note
        pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

        def test_a(): note("a")
        def test_b(): assert note("b")
        def test_c(): note("c")
        """,
    )
    project.pytest(*RECORD, "-x").expect(1, passed=1, failed=1)
    project.pytest(*RECORD, "--lf").expect(1, failed=1)
    project.pytest(*RECORD, "-k", "test_c").expect(0, passed=1)
    assert project.read("events.txt").split() == ["a", "b", "c", "b", "c"]


def test_output_is_live_without_capture(project):
    project.write(
        "test_it.py",
        "import pytest\n@pytest.mark.pmu(rounds=1, warmup=0)\ndef test_it(): print('said aloud')",
    )
    assert project.pytest(*RECORD, "-s").expect(0, passed=1).out.count("said aloud") == 1


def test_a_shared_fixture_lives_once_and_its_teardown_error_is_reported(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import note
        pytestmark = pytest.mark.pmu(rounds=2, warmup=0)

        @pytest.fixture(scope="module")
        def shared():
            yield note("up")
            print("said in teardown")
            raise OSError("in teardown")

        def test_a(shared): pass
        def test_b(shared): pass
        """,
    )
    result = project.pytest(*RECORD, "-o", "pmu_shared_fixtures=shared").expect(1, passed=2, error=1)
    result.says("teardown of test_b", "said in teardown")
    assert project.read("events.txt") == "up\n"


def test_a_test_can_end_the_run(project):
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it(): pytest.exit('enough', 9)")
    project.pytest(*RECORD).expect(9).says("enough")


WAITING = """
    import os, time, pytest
    from library import note
    pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

    @pytest.fixture(scope="session")
    def resource():
        yield
        note("released")

    def test_finished(): pass

    def test_waits(resource):
        if os.path.exists("wait"):
            with open("pid.tmp", "w") as file: file.write(str(os.getpid()))
            os.rename("pid.tmp", "pid")
            for _ in range(10_000): time.sleep(0.1)
"""


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_an_interrupted_run_keeps_the_baseline_and_its_finished_measurements(project, number):
    project.write("test_it.py", WAITING)
    project.pytest(*RECORD).expect(0, passed=2)
    before = (project.path / "base.pmu").read_bytes()
    project.write("wait", "")
    temporary = project.env["TMPDIR"] = str(project.write("temporary/keep", "").parent)
    # A shell leaves SIGINT ignored in what it starts in the background.
    run = project.start(
        *project.pytest_argv(*RECORD), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for((project.path / "pid").exists)
    releases = project.read("events.txt").count("released")
    os.kill(run.pid, number)
    out, _ = run.communicate()
    wait_for(lambda: is_gone(project.read("pid")))
    wait_for(lambda: not glob.glob(f"{temporary}/**/pytest-pmu-*", recursive=True))
    assert (project.path / "base.pmu").read_bytes() == before
    if number == signal.SIGINT:
        assert run.returncode == pytest.ExitCode.INTERRUPTED, out
        assert project.read("events.txt").count("released") == releases + 1
        recovered = ".pmu/0001.pmu"
    else:
        (journal,) = project.path.glob("*.journal")
        project.command("merge", "-o", recovered := "recovered.pmu", journal).expect(0)
    assert project.values(recovered, "bytecodes").keys() == {"test_finished"}


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_test_that_ignores_it(project):
    project.write("test_it.py", WAITING)
    project.write("wait", "")
    project.write(
        "conftest.py",
        """
        import signal, pytest

        @pytest.fixture(autouse=True)
        def deaf(): signal.signal(signal.SIGINT, signal.SIG_IGN)
        """,
    )
    run = project.start(
        *project.pytest_argv(*RECORD), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for((project.path / "pid").exists)
    os.kill(run.pid, signal.SIGINT)
    out, _ = run.communicate()
    assert run.returncode == pytest.ExitCode.INTERRUPTED and is_gone(project.read("pid")), out


def test_a_full_disk_keeps_the_baseline(project):
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it(): pass")
    project.pytest(*RECORD).expect(0)
    before = (project.path / "base.pmu").read_bytes()
    project.write(
        "conftest.py",
        """
        import resource, pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_sessionfinish():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        """,
    )
    project.pytest(*RECORD, "-p", "no:cacheprovider").expect(1, passed=1, failed=1).says(
        "Nothing was replaced", "merge"
    )
    assert (project.path / "base.pmu").read_bytes() == before
    (journal,) = project.path.glob("*.journal")
    project.command("merge", "-o", "recovered.pmu", journal).expect(0)
    assert project.values("recovered.pmu", "bytecodes") == {"test_it": 0}


def test_parameters_from_a_set_keep_their_values_or_are_an_error(project):
    project.env["PYTHONHASHSEED"] = "7"
    project.write(
        "test_it.py",
        """
        import pytest
        pytestmark = pytest.mark.pmu(rounds=1, warmup=0)
        WORDS = {"one", "two", "three", "four", "five", "six"}

        @pytest.mark.parametrize("word", list(WORDS))
        def test_named(request, word): assert request.node.name == f"test_named[{word}]"

        @pytest.mark.parametrize("pair", [(word, 1) for word in WORDS])
        def test_numbered(pair): pass
        """,
    )
    project.pytest(*RECORD, "--junitxml=junit.xml").expect(1).says("Sort them")
    failed = {name.partition("[")[0] for name, case in project.cases().items() if case.outcome != "passed"}
    assert failed == {"test_numbered"}


def test_a_long_body_gets_few_repeats(project):
    project.write(
        "test_it.py",
        """
        import time, pytest
        from library import note

        @pytest.mark.pmu
        def test_it(): note(time.sleep(0.3))
        """,
    )
    project.pytest(*RECORD, "--pmu-max-time=0.2").expect(0, passed=1).says("cut the warm-up short")
    assert project.read("events.txt") == "None\n" * 2  # the first run may have paid for lazy set-up


@pytest.mark.slow
def test_a_timeout_applies_to_each_run_and_still_fires(project):
    project.write(
        "test_it.py",
        """
        import time, pytest

        @pytest.mark.timeout(3)
        @pytest.mark.pmu(rounds=40)
        def test_many_short_runs(): time.sleep(0.1)

        @pytest.mark.timeout(0.2)
        @pytest.mark.pmu
        def test_too_slow(): time.sleep(1000)
        """,
    )
    project.pytest(*RECORD, "-p", "timeout").expect(1, passed=1, failed=1).says("Timeout")
