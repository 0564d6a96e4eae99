"""A worker starts as pytest did, and what a plain run would show of its exit is shown."""

import json
import sys

import pytest

from tests.support.backends import LIBRARY, PYTHON

RECORD = ("--pmu-record=base.pmu", *PYTHON.options)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize("flags", ["-bb -u -O -P -Wignore::UserWarning -Xdev", "-I -b"])
def test_it_has_pytests_flags_arguments_and_paths(project, flags):
    project.env.update(PYTHONWARNINGS="ignore::FutureWarning", PYTHONHASHSEED="5")
    project.write("library.py", LIBRARY)
    project.write(
        "test_it.py",
        """
        import json, os, sys, __main__, pytest
        from library import note

        def describe():
            names = "bytes_warning optimize safe_path no_user_site dev_mode".split()
            flags = [getattr(sys.flags, name) for name in names]
            options = sys.warnoptions, sys._xoptions, sys.__stdout__.write_through
            start = sys.argv, sys.path, __main__.__file__, __main__.__spec__.name
            variable = os.environ["PYTHONWARNINGS"]
            note(json.dumps([sys.flags.hash_randomization, flags, options, start, variable]))

        def test_plain(): describe()

        @pytest.mark.pmu(rounds=1, warmup=0)
        def test_measured(): describe()
        """,
    )
    python, *arguments = project.pytest_argv(*RECORD)
    result = project.run(python, *flags.split(), *arguments).expect(0, passed=2)
    measured, native, plain = map(json.loads, project.read("events.txt").splitlines())
    assert measured[1:] == native[1:] == plain[1:] and (plain[0], measured[0]) == (1, 0)
    assert "As it exited" not in result.out


def run_with(project, body, *options, at_the_end="pass"):
    """`at_the_end` is for the measuring process, which alone has a fixed hash seed."""
    project.env.pop("PYTHONHASHSEED", None)
    hook = f"def pytest_sessionfinish(session):\n    if not sys.flags.hash_randomization: {at_the_end}"
    project.write("conftest.py", f"import sys\n{hook}")
    imports = "import atexit, os, signal, threading, pytest"
    project.write("test_it.py", f"{imports}\n@pytest.mark.pmu(rounds=1, warmup=0)\ndef test_it(): {body}")
    return project.pytest(*RECORD, *options)


@pytest.mark.parametrize(
    ("body", "cause", "options"),
    [
        ("atexit.register(os.kill, os.getpid(), signal.SIGSEGV)", "SIGSEGV", ()),
        ("atexit.register(os._exit, 7)", "status 7", ("-p", "xdist", "-n", "1")),
        pytest.param(
            "threading.Thread(target=threading.Event().wait).start()",
            "did not exit",
            ("--pmu-timeout=5",),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["crash", "status", "thread"],
)
def test_a_bad_exit_fails_the_run(project, body, cause, options):
    run_with(project, body, *options).expect(1, passed=1, error=1).says("measuring process", cause)


@pytest.mark.parametrize(
    ("hook", "cause"), [("1 / 0", "ZeroDivisionError"), ("session.exitstatus = 3", "status 3")]
)
def test_so_does_a_hook_that_fails_at_its_end(project, hook, cause):
    run_with(project, "pass", at_the_end=hook).expect(1, passed=1, error=1).says("measuring process", cause)


def test_a_process_that_another_test_forked_does_not_keep_it_from_exiting(project):
    project.write(
        "test_it.py",
        """
        import multiprocessing, time, pytest

        @pytest.mark.pmu
        def test_measured(): pass

        def test_forks():
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000], daemon=True).start()
        """,
    )
    project.pytest(*RECORD).expect(0, passed=2)


def test_what_it_prints_and_what_python_ignores_is_shown(project):
    body = (
        "atexit.register(print, 'last', 'words'); atexit.register(int, 'x'); "
        "type('Leaky', (), {'__del__': lambda self: [][0]})(); "
        "thread = threading.Thread(target=lambda: {}['k']); thread.start(); thread.join()"
    )
    run_with(project, body).expect(0, passed=1).says("last words", "ValueError", "IndexError", "KeyError")
