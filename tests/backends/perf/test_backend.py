"""The perf back end's protocol, and its reasons, on the real kernel."""

import os
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.counters.known_work import touch_fresh_pages
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Scope
from tests.counters.work import answer_of, server, span, tally_of

pytestmark = pytest.mark.needs("perf_event")


def test_a_meter_gives_each_span_alone():
    with closing(PerfBackend().open(EventCatalog().parse("faults"), Scope())) as meter:
        first = span(meter, lambda: touch_fresh_pages(700))
        touch_fresh_pages(500)
        second = span(meter)
    (reading,) = first.readings
    assert reading.value == reading.raw == pytest.approx(700, abs=10)
    assert (reading.name, reading.kind, reading.encoding) == ("faults", "faults", "type=1,config=0x2:u")
    assert second.readings[0].value < 10


def test_a_child_left_over_from_one_meter_is_not_charged_to_the_next():
    with closing(PerfBackend().open(EventCatalog().parse("faults"), Scope())) as earlier:
        earlier.prepare()
        with server() as (_, ask):
            earlier.close()
            assert tally_of("faults", lambda: ask("touch_fresh_pages(5000)")).readings[0].value < 100


def test_threads_that_start_while_the_meter_opens_are_counted_once(monkeypatch):
    from pytest_pmu.abi import syscall

    go, threads, real_open = threading.Event(), [], syscall.perf_event_open

    def start_worker():
        threads.append(threading.Thread(target=lambda: (go.wait(), touch_fresh_pages(1000))))
        threads[-1].start()

    def open_and_start_a_thread(*arguments):
        fd = real_open(*arguments)
        if len(threads) < 3:
            start_worker()
        return fd

    def work():
        go.set()
        for thread in threads:
            thread.join()

    tally_of("faults,minor-faults"), start_worker()
    monkeypatch.setattr(syscall, "perf_event_open", open_and_start_a_thread)
    readings = tally_of("faults,minor-faults", work).readings
    assert [reading.value for reading in readings] == [pytest.approx(3000, abs=100)] * 2


def test_a_command_is_counted_and_its_caller_is_not():
    def run(pages):
        code = f"import mmap; m = mmap.mmap(-1, {pages} * mmap.PAGESIZE); m[::mmap.PAGESIZE] = bytes({pages})"
        touch_fresh_pages(5000)
        subprocess.run(["sh", "-c", '"$0" -I -S -c "$1"; true', sys.executable, code], check=True)

    with closing(PerfBackend().open_command(EventCatalog().parse("faults,task-clock"), Scope())) as meter:
        less, more = (span(meter, lambda: run(pages)).readings[0].value for pages in (1, 2001))  # noqa: B023
        nothing = span(meter).readings[0]
    assert less < 5000
    assert more - less == pytest.approx(2000, abs=50)
    assert nothing.value is None and "no program was started" in nothing.reason


def test_software_events_share_one_pass():
    groups = EventCatalog().parse("faults,task-clock,{cs,cpu-clock},duration_time")
    assert PerfBackend().passes(groups, []) == [groups]


def test_conditions_name_the_cpu():
    assert PerfBackend().conditions()["architecture"] == os.uname().machine
    assert PerfBackend().conditions()["CPU model"]


def test_a_seccomp_filter_is_told_apart():
    """The filter is Docker's rule for this call, and applies to the child process alone."""
    reasons = answer_of("""
        import errno, struct
        number = 298 if os.uname().machine == "x86_64" else 241
        refuse, allow = (6, 0, 0, 0x50000 | errno.EPERM), (6, 0, 0, 0x7FFF0000)
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), refuse, allow]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        libc, word = ctypes.CDLL(None), ctypes.c_ulong
        assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0  # PR_SET_NO_NEW_PRIVS
        assert libc.prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
        answer = [reading.reason for reading in tally_of("instructions,faults,calls(malloc)").readings]
    """)
    assert all("seccomp" in reason and "--cap-add PERFMON" in reason for reason in reasons), reasons
