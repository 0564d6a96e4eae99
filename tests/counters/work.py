"""Workloads, and ways to run them, for the tests of the perf back end."""

import ctypes
import json
import os
import subprocess
import sys
import textwrap
import threading
import traceback
from array import array
from contextlib import closing, contextmanager

from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Scope
from tests.guest.init import UNPRIVILEGED_ID
from tests.support.needs import ROOT

_PR_SET_DUMPABLE = 4
_PRELUDE = """
import ctypes, json, os, subprocess, sys, threading, time
from pytest_pmu import Counters
from pytest_pmu.counters.known_work import loop_of, touch_fresh_pages
from tests.counters.work import drop_privileges, least_in_turn, tally_of
"""


def tally_of(groups, work=int, scope=Scope()):  # noqa: B008
    """One span on a fresh meter."""
    groups = EventCatalog().parse(groups) if isinstance(groups, str) else groups
    with closing(PerfBackend().open(groups, scope)) as meter:
        return span(meter, work)


def span(meter, work=int):
    meter.prepare()
    meter.begin()
    work()
    meter.end()
    return meter.collect()


def note_codes(counters):
    """`Counters.notes` has only their texts."""
    return [note.code for note in counters._notes]


def least_in_turn(count, works, rounds=12):
    """For each work, the least that `count` gave for each event.

    An allocation costs more or less with the state of the heap. So the works take turns, and no object is
    kept between them: each meets the same state.
    """
    least = [array("q", count(work)) for work in works]
    for _ in range(rounds - 1):
        for kept, work in zip(least, works, strict=True):
            kept[:] = array("q", map(min, kept, count(work)))
    return [list(kept) for kept in least]


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()
    return thread.native_id


def in_child(work, *arguments):
    if not (pid := os.fork()):
        try:
            work(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def drop_privileges():
    """Whatever is imported on use is loaded first, for the interpreter may be where only root can read."""
    if os.getuid() == 0:
        import encodings.ascii  # noqa: F401
        import resource  # noqa: F401

        import elftools.elf.elffile  # noqa: F401

        os.setgroups([])
        os.setgid(UNPRIVILEGED_ID)
        os.setuid(UNPRIVILEGED_ID)
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)  # as a process that the user started is


def answer_of(script):
    """Runs a script in a process of its own, and gives what it leaves in `answer`."""
    source = f"{_PRELUDE}{textwrap.dedent(script)}\nprint(json.dumps(answer))"
    done = subprocess.run([sys.executable, "-c", source], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def server(setup=""):
    """A process that runs each line that it is sent. Gives its pid and the function that sends."""
    source = f"{_PRELUDE}{textwrap.dedent(setup)}\nfor line in sys.stdin:\n exec(line)\n print(flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], cwd=ROOT, text=True, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == "\n"

        try:
            ask("pass")
            yield process.pid, ask
        finally:
            process.kill()
