"""Sampling on the real kernel, with software events."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import unpack_attr
from pytest_pmu.abi.records.types import Comm, Sample
from pytest_pmu.counters import tasks
from pytest_pmu.counters.affinity import pinned_to
from pytest_pmu.errors import NotCounted, PmuError
from tests.counters.sampling.sampling import Taken, both, fault, for_seconds, heavy, sampler_of, take
from tests.perfdata.making import records_in, stats
from tests.symbols.compiling import HEAVY_LOOP, LIGHT_LOOP, compile_c

pytestmark = pytest.mark.needs("perf_event")
FAST = "cpu-clock/period=250000/"
EACH_FAULT = "page-faults/period=1/"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("library"))


@pytest.mark.needs("cc")
@pytest.mark.parametrize("loaded", ["before", "during"])
def test_a_c_library_that_spends_three_to_one(tmp_path, loaded):
    path = compile_c(tmp_path)
    early = ctypes.CDLL(path) if loaded == "before" else None

    def work():
        native = early or ctypes.CDLL(path)
        for_seconds(0.3, lambda: native.work(5))

    taken = take(work, FAST, tmp_path)
    assert taken.share("heavy", "light") == pytest.approx(0.75, abs=0.07)
    frames = [taken.functions[name].frame for name in ("heavy", "light")]
    assert [(f.object, f.file, f.line, f.own) for f in frames] == [
        ("libwork.so", "work.c", HEAVY_LOOP, True),
        ("libwork.so", "work.c", LIGHT_LOOP, True),
    ]


def test_two_python_functions_that_spend_three_to_one():
    taken = take(lambda: for_seconds(0.3, both), FAST)
    assert taken.share("heavy", "light") == pytest.approx(0.75, abs=0.07)
    frame = taken.functions["heavy"].frame
    assert (frame.file, frame.line, frame.own) == ("sampling.py", heavy.__code__.co_firstlineno, True)
    stack = next(stack for stack in taken.profile.costs if frame in stack)
    callers = [caller.function.rpartition(".")[2] for caller in stack[: stack.index(frame)]]
    assert callers == [
        "test_two_python_functions_that_spend_three_to_one",
        "take",
        "<lambda>",
        "for_seconds",
        "both",
    ]


def test_work_is_never_charged_to_the_function_that_is_called_next():
    def innocent():
        pass

    def guilty(base=7):
        base**20_000  # one long instruction, with no check for signals after it
        innocent()

    taken = take(lambda: for_seconds(0.1, guilty), FAST)
    costs = {name.rpartition(".")[2]: row.samples for name, row in taken.functions.items()}
    assert costs["guilty"] > 0.9 * taken.capture.samples
    assert "innocent" not in costs


@pytest.mark.needs("cc")
def test_nothing_is_lost_while_one_native_call_holds_the_gil(tmp_path):
    source = """
        #include <sys/mman.h>
        #include <unistd.h>
        void touch(int pages) {
            char *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            while (pages--) {
                *page = 1;
                madvise(page, 4096, MADV_DONTNEED);
                if (pages % 100 == 0) usleep(2000);
            }
        }"""
    native = ctypes.PyDLL(compile_c(tmp_path, source=source))
    taken = take(lambda: native.touch(30_000), EACH_FAULT, tmp_path)  # four times what a ring holds
    assert (taken.functions["touch"].samples, taken.capture.lost) == (pytest.approx(30_000, abs=3), 0)


def test_spans_accumulate_and_what_lies_between_them_is_left_out():
    with sampler_of(EACH_FAULT) as sampler:
        for _ in range(3):
            sampler.start()
            fault(500)
            sampler.stop()
            fault(2000)
        assert Taken(*sampler.finish(), []).samples_under("fault") == pytest.approx(1500, abs=50)


def samples_by_thread(taken):
    found = {}
    for record in records_in(taken.perf_data):
        if isinstance(record, Sample):
            found[record.tid] = found.get(record.tid, 0) + 1
    return found


@pytest.mark.parametrize(
    ("scope", "expected"),
    [({}, {"old", "new", "child"}), ({"children": False}, {"old", "new"}), ({"threads": False}, set())],
)
def test_threads_and_children(scope, expected):
    tids = {}

    def in_thread(name):
        tids[name] = threading.get_native_id()
        fault(300)

    def work():
        pool.submit(in_thread, "old").result()
        (thread := threading.Thread(target=in_thread, args=["new"])).start()
        thread.join()
        with subprocess.Popen([sys.executable, "-I", "-S", "-c", "b'x' * 500_000"]) as child:
            tids["child"] = child.pid

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        taken = take(work, EACH_FAULT, **scope)
    counts = samples_by_thread(taken)
    assert {name for name, tid in tids.items() if counts.get(tid, 0) >= 100} == expected
    assert counts.keys() <= {os.getpid(), *tids.values()}, "the helper is not sampled"
    assert not taken.samples_under("fault"), "the main thread's Python frames are not another's"
    assert tids["old"] in {record.tid for record in records_in(taken.perf_data) if isinstance(record, Comm)}


@pytest.mark.needs("cc")
def test_another_process_by_its_pid(library):
    script = f"import ctypes; native = ctypes.CDLL('{library}'); print(flush=True); input(); native.work(200)"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        taken = take(lambda: child.communicate(b"\n"), FAST, pid=child.pid)
    assert samples_by_thread(taken).keys() == {child.pid}
    assert taken.functions["heavy"].samples > 10


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_stop_the_parents_sampling():
    with sampler_of(EACH_FAULT, children=False) as sampler:
        sampler.start()
        if (pid := os.fork()) == 0:
            try:
                sampler.close()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        fault(500)
        assert Taken(*sampler.finish(), []).samples_under("fault") >= 500


@pytest.mark.parametrize("spec", ["{cpu-clock,page-faults/period=10/}", "{cpu-clock,page-faults}:S"])
def test_a_group(spec):
    def work():
        fault(3000)
        for_seconds(0.05, heavy)

    # What a member counts on a CPU after the last sample there is never read, so the thread must not move.
    with pinned_to([min(os.sched_getaffinity(0))]):
        clock, faults = stats(take(work, spec).perf_data)["events"]
    assert clock["samples"] > 20
    assert faults["period"] == pytest.approx(3000, rel=0.1)


def test_a_sampler_within_a_sampler():
    with sampler_of(FAST) as outer:
        outer.start()
        # At the same period, one timer would keep firing in the kernel's handling of the other.
        with sampler_of("cpu-clock/period=347000/") as inner:
            inner.start()
            for_seconds(0.03, heavy)
            inner.stop()
            outer.stop()
            taken = [Taken(*sampler.finish(), []) for sampler in (inner, outer)]
    for each in taken:
        assert each.functions["heavy"].samples > 50
        assert samples_by_thread(each).keys() == {os.getpid()}


def test_true_means_cycles_or_else_the_clock():
    taken = take(lambda: for_seconds(0.05, heavy), True)
    assert taken.capture.events in [("cycles",), ("cpu-clock",)]
    assert taken.functions["heavy"].samples > 5


def test_a_region_without_a_sample_says_so():
    taken = take(int, "cpu-clock/period=10000000000/")
    assert (taken.capture.samples, stats(taken.perf_data)["truncation"]) == (0, None)
    assert "no-samples" in dict(taken.notes)


def test_a_native_sleep_is_not_cut_short():
    libc, results = ctypes.CDLL(None), []
    take(lambda: for_seconds(0.05, lambda: (heavy(), results.append(libc.usleep(300)))), FAST)
    assert set(results) == {0}


def test_the_tests_own_signal_handlers_are_left_alone():
    calls, numbers = [], (signal.SIGURG, signal.SIGPROF)
    before = [signal.signal(number, lambda *_: calls.append(1)) for number in numbers]
    try:
        taken = take(lambda: for_seconds(0.02, heavy))
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
    assert (calls, "heavy" in taken.functions, taken.capture.samples > 5) == ([], False, True)
    assert "no-python-names" in dict(taken.notes)


def test_a_frozen_clock_changes_nothing(monkeypatch):
    for name in ("monotonic_ns", "clock_gettime_ns"):
        monkeypatch.setattr(time, name, lambda *_: 0)
    assert take(lambda: for_seconds(0.03, heavy)).functions["heavy"].samples > 5


def state():
    return (
        sorted(os.listdir("/proc/self/fd")),
        tasks.descendants_of(os.getpid()),
        signal.getsignal(signal.SIGURG),
    )


def test_nothing_is_left_behind_when_the_body_raises():
    take(int)  # the first probe keeps a descriptor for good
    before = state()
    with pytest.raises(ZeroDivisionError):
        take(lambda: 1 / 0)
    assert state() == before


@pytest.mark.parametrize(
    ("spec", "reason"),
    [("bytecodes", "counted but not sampled"), ("cpu-clock/freq=900000000/", "Ask for a lower frequency")],
)
def test_what_cannot_be_sampled_says_why(spec, reason):
    with pytest.raises(NotCounted, match=reason):
        take(int, spec)


def test_a_helper_that_was_killed_is_an_error_and_not_an_empty_capture():
    with sampler_of() as sampler:
        os.kill(sampler._rings.helper_pid, signal.SIGKILL)
        with pytest.raises(PmuError, match="collects samples failed"):
            sampler.finish()


def test_before_linux_6_a_full_ring_means_loss(monkeypatch):
    real_open = syscall.perf_event_open

    def older_open(attr, *place):
        if unpack_attr(attr)["read_format"] & abi.PERF_FORMAT_LOST:
            raise OSError(errno.EINVAL, "Invalid argument")
        return real_open(attr, *place)

    monkeypatch.setattr(syscall, "perf_event_open", older_open)
    monkeypatch.setattr("pytest_pmu.counters.sampling.rings._RING_SIZE", 4096)
    with sampler_of(EACH_FAULT) as sampler:
        os.kill(sampler._rings.helper_pid, signal.SIGSTOP)
        try:
            sampler.start()
            fault(3000)
            sampler.stop()
        finally:
            os.kill(sampler._rings.helper_pid, signal.SIGCONT)
        assert sampler.finish()[0].lost > 0
        assert "losses-uncounted" in dict(sampler.notes)
