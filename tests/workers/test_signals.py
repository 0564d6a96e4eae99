"""A measured test finds signals as a plain one does."""

import signal
import sys

import pytest

from tests.support.backends import EXACT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

TESTS = """
    import os, signal, subprocess, time, pytest

    def wait_for(seen, count):
        while len(seen) < count:
            time.sleep(0.001)

    def describe():
        numbers = sorted(signal.valid_signals() - {signal.SIGRTMAX})  # valgrind keeps the last for itself
        handlers = [getattr(handler, "__name__", handler) for handler in map(signal.getsignal, numbers)]
        mask = sorted(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        timers = [signal.getitimer(each) for each in range(3)]
        seen = []
        actions = {
            signal.SIGALRM: lambda: signal.setitimer(signal.ITIMER_REAL, 0.01),
            signal.SIGTERM: lambda: os.kill(os.getpid(), signal.SIGTERM),
            signal.SIGCHLD: lambda: subprocess.run(["true"]),
        }
        for count, (number, action) in enumerate(actions.items(), 1):
            before = signal.signal(number, lambda number, frame: seen.append(number))
            action()
            wait_for(seen, count)
            signal.signal(number, before)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
            time.sleep(100)
        reading, writing = os.pipe()
        os.close(reading)
        with pytest.raises(BrokenPipeError):
            os.write(writing, b"x")
        os.close(writing)
        of_child = subprocess.run("kill -HUP $$; kill -USR2 $$; kill -PIPE $$", shell=True).returncode
        with open("seen.txt", "a") as file:
            print(handlers, mask, timers, seen, of_child, signal.alarm(0), file=file)

    def test_plain(): describe()

    @pytest.mark.pmu(rounds=1, warmup=0, children=False)
    def test_measured(): describe()
"""


def ignore_one_and_block_one():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


@pytest.mark.parametrize("backend", EXACT)
def test_handlers_mask_timers_and_delivery(project, backend):
    project.write("test_it.py", TESTS)
    options = ("--pmu-record=a.pmu", *backend.options)
    project.pytest(*options, preexec_fn=ignore_one_and_block_one).expect(0, passed=2)
    measured, native, plain = project.read("seen.txt").splitlines()
    assert measured == native == plain


@pytest.mark.needs("perf_event")
@pytest.mark.slow
def test_a_timeout_also_ends_the_run_for_coverage(project):
    project.write(
        "test_it.py",
        """
        import time, pytest

        @pytest.mark.timeout(1.5)
        @pytest.mark.pmu(events="page-faults")
        def test_it(): time.sleep(1000)
        """,
    )
    project.pytest("-p", "timeout", "-p", "pytest_cov", "--cov=.").expect(1, failed=1).says("Timeout")
