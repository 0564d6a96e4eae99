"""When a worker is taken to hang."""

import os
import re
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from pytest_pmu.workers import watchdog
from tests.support.backends import EXACT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize(
    ("slowdown", "given", "test_limit", "seconds", "named"),
    [
        (100, 1, None, 2, "--pmu-timeout"),
        (100, 1, 300, 2, "--pmu-timeout"),
        (100, 5000, None, 5001, "--pmu-timeout"),
        (1, None, None, 601, "--pmu-timeout"),
        (100, None, None, 1801, "--pmu-timeout"),
        (100, None, 300, 1801, "--pmu-timeout"),
        (64, None, 1, 289, "Timeout"),
        (1, None, 3600, 3604, "Timeout"),
    ],
)
def test_when_a_busy_process_is_stopped(monkeypatch, slowdown, given, test_limit, seconds, named):
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=count().__next__))
    dog = watchdog.Watchdog(os.getpid(), slowdown, given)
    dog.restart(test_limit)
    while not dog.expired():
        pass
    assert f"after {seconds:,}.0 s" in dog.complaint() and named in dog.complaint()


@pytest.mark.parametrize("backend", EXACT)
def test_an_endless_loop_is_stopped_at_the_given_limit(project, backend):
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it():\n    while True: abs(1)")
    result = project.pytest("--pmu-record=a.pmu", "--pmu-timeout=1", *backend.options).expect(1, failed=1)
    # The watchdog adds at most a second at each look, however busy the machine is.
    assert 1 <= float(re.search(r"stopped after ([\d.]+) s", result.out)[1]) <= 2.5
    result.says("--pmu-timeout", "most recent call first")
