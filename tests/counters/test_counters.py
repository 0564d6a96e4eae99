"""`Counters` on the real kernel's software events."""

import gc
import os
import re
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_pmu import Counters, NotCounted, PmuError
from pytest_pmu.counters.known_work import touch_fresh_pages
from tests.counters.work import answer_of, descriptors, in_child, in_thread, note_codes, server

pytestmark = [pytest.mark.needs("perf_event"), pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

PAGES = 3000


def about(count, slack=10):
    return pytest.approx(count, abs=slack)


def faults(work, **scope):
    with Counters("page-faults", **scope) as counts:
        work()
    return counts["page-faults"]


def added_faults(work, **scope):
    """What PAGES more pages add, so that starting a thread or a process plays no part."""
    less, more = (min(faults(lambda: work(n), **scope) for _ in range(3)) for n in (1, 1 + PAGES))  # noqa: B023
    return more - less


def test_fresh_pages_in_the_calling_thread():
    touch_fresh_pages(1)
    assert faults(lambda: touch_fresh_pages(PAGES)) == about(PAGES, 5)


def test_fresh_pages_in_a_pool_that_is_older_than_the_counters():
    with ThreadPoolExecutor(1) as pool:
        assert added_faults(lambda n: pool.submit(touch_fresh_pages, n).result()) == about(PAGES, 5)


@pytest.mark.parametrize(
    ("elsewhere", "scope", "counted"),
    [
        (in_thread, {}, PAGES),
        (in_thread, {"children": False}, PAGES),
        (in_thread, {"threads": False}, 0),
        (in_child, {}, PAGES),
        (in_child, {"children": False}, 0),
        (in_child, {"threads": False}, 0),
    ],
)
def test_later_threads_and_children_follow_their_switches(elsewhere, scope, counted):
    assert added_faults(lambda n: elsewhere(touch_fresh_pages, n), **scope) == about(counted, 30)


def test_a_busy_server_thread_is_left_out_on_request():
    with ThreadPoolExecutor(1) as pool:
        assert added_faults(lambda n: pool.submit(touch_fresh_pages, n).result(), threads=False) == about(0)


@pytest.mark.needs("perf")
def test_a_program_agrees_with_perf_stat():
    def program(pages):
        code = f"import mmap; m = mmap.mmap(-1, {pages} * mmap.PAGESIZE); m[::mmap.PAGESIZE] = bytes({pages})"
        return [sys.executable, "-I", "-S", "-c", code]

    def by_perf(pages):
        command = ["perf", "stat", "-x,", "-e", "page-faults:u", *program(pages)]
        return int(
            re.search(r"^(\d+),", subprocess.run(command, capture_output=True, text=True).stderr, re.M)[1]
        )

    theirs = min(by_perf(1 + PAGES) for _ in range(3)) - min(by_perf(1) for _ in range(3))
    assert theirs == about(PAGES, 30)
    assert added_faults(lambda n: subprocess.run(program(n), check=True)) == about(theirs, 30)


def test_regions_on_reused_counters_are_independent_and_outlive_them():
    counters, regions = Counters("page-faults", "task-clock"), []
    for pages in (2000, 100, 1000):
        with counters as counts:
            in_thread(touch_fresh_pages, pages)
        regions.append(counts)
        touch_fresh_pages(500)
    counters.close()
    assert [counts["faults"] for counts in regions] == [about(2000, 60), about(100, 60), about(1000, 60)]
    reading = regions[0].reading("task-clock")
    assert 0 < reading.value <= reading.raw and reading.running == reading.enabled > 0
    assert (reading.unit, reading.backend, reading.ratio) == ("ns", "perf", 1)
    with counters as counts:
        touch_fresh_pages(100)
    assert counts["page-faults"] == about(100)


@pytest.mark.parametrize("specs", ["page-faults", "page-faults,duration_time"])
def test_reads_give_intervals_and_stop_the_whole(specs):
    counters, intervals = Counters(specs), []
    counters.start()
    for pages in (300, 100, 500, 200, 400):
        touch_fresh_pages(pages)
        intervals.append(counters.read())
    whole = counters.stop()
    assert [counts["page-faults"] for counts in intervals] == list(map(about, (300, 100, 500, 200, 400)))
    assert whole["page-faults"] == about(sum(counts["page-faults"] for counts in intervals), 3)
    assert counters.read() is whole


def test_results_keep_their_order_and_their_groups():
    with Counters("task-clock,{minor-faults,major-faults}", "faults") as counts:
        pass
    assert list(counts) == ["task-clock", "minor-faults", "major-faults", "faults"]
    assert [counts.reading(name).group for name in counts] == [0, 1, 1, 2]


def test_a_true_zero_is_a_count():
    with Counters("alignment-faults") as counts:
        pass
    assert counts["alignment-faults"] == 0


def test_an_event_that_cannot_be_counted_leaves_the_others():
    with Counters("{page-faults,software/config=999/}", "allocations") as counts:
        touch_fresh_pages(100)
    assert dict(counts) == {"page-faults": about(100)}
    with pytest.raises(NotCounted, match="no such event"):
        counts["software/config=999/"]


def test_metric_names_are_specs():
    with Counters("page-faults, ipc") as counts:
        pass
    assert counts.reading("IPC").kind == "metric"
    assert counts.reading("cycles").backend == "perf"


def test_counters_used_from_another_thread_follow_it():
    counters, seen = Counters("page-faults", threads=False), []

    def measure():
        with counters as counts:
            touch_fresh_pages(500)
        seen.append(counts["page-faults"])

    measure(), in_thread(measure), measure()
    assert seen == [about(500)] * 3


@pytest.mark.parametrize("specs", ["page-faults", "page-faults,calls(getppid)"])
def test_a_forked_child_cannot_stop_the_counters_and_can_have_its_own(specs):
    counters = Counters(specs)

    def meddle():
        with pytest.raises(NotCounted, match="forked"):
            counters.stop()["page-faults"]
        with counters as own:
            touch_fresh_pages(200)
        assert own["page-faults"] == about(200, 100)
        counters.close()

    with counters as counts:
        in_child(meddle)
        counters.read()
        touch_fresh_pages(PAGES), os.getppid()
        after = counters.read()
    assert after["page-faults"] >= PAGES and after.get("calls(getppid)", 1) == 1
    assert counts["page-faults"] > PAGES + 200


def test_idle_counters_count_the_forked_child_that_uses_them():
    counters = Counters("page-faults")

    def measure():
        with counters as counts:
            touch_fresh_pages(1000)
        assert 1000 <= counts["page-faults"] < 1200

    measure(), in_child(measure), measure()


def test_reads_succeed_while_children_are_ending():
    counters = Counters("page-faults,minor-faults,task-clock")
    counters.start()
    with subprocess.Popen(["sh", "-c", "for i in $(seq 300); do (:); done"]) as churn:
        while churn.poll() is None:
            assert len(counters.read()) == 3
    assert counters.stop()["page-faults"] > 3000


def test_a_child_that_is_older_than_the_counters_is_left_out_with_a_note():
    with server() as (_, ask):
        counters = Counters("page-faults")
        with counters as counts:
            ask("touch_fresh_pages(10_000)")
        assert counts["page-faults"] < 100
        assert note_codes(counters) == ["earlier-child"] and len(counters.notes) == 1
        with counters:
            pass
        assert counters.notes == ()


def test_too_many_threads_for_the_descriptors_is_no_partial_count():
    value, reason, leaked = answer_of("""
        import resource
        with Counters("page-faults"):
            pass
        for _ in range(60):
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        before = len(os.listdir("/proc/self/fd"))
        with Counters("page-faults") as counts:
            leaked = len(os.listdir("/proc/self/fd")) - before
        answer = counts.reading("page-faults").value, counts.reading("page-faults").reason, leaked
    """)
    assert value is None and "ulimit -n" in reason and leaked == 0


def test_kernel_only_events_never_read_a_false_zero():
    root, user, user_only, migrations, paranoid = answer_of("""
        def sleeps(spec):
            with Counters(spec) as counts:
                for _ in range(50):
                    time.sleep(0.001)
            return counts.reading(spec).reason or counts[spec]
        root = sleeps("context-switches")
        drop_privileges()
        paranoid = int(open("/proc/sys/kernel/perf_event_paranoid").read())
        answer = root, sleeps("cs"), sleeps("context-switches:u"), sleeps("cpu-migrations"), paranoid
    """)
    assert root >= 25
    assert "would always read 0" in user_only
    if paranoid == 2:
        assert user >= 25
        assert "perf_event_paranoid=1" in migrations


def test_tool_events():
    with Counters("duration_time,user_time,system_time,task-clock") as counts:
        until = time.process_time() + 0.1
        while time.process_time() < until:
            pass
        time.sleep(0.05)
    assert counts["duration_time"] >= 149e6
    assert counts["user_time"] + counts["system_time"] == pytest.approx(100e6, rel=0.2)


def test_accounting_that_would_miss_a_running_child_is_not_counted():
    with Counters("user_time,duration_time") as counts:
        child = subprocess.Popen(["sleep", "60"])
    child.kill(), child.wait()
    assert list(counts) == ["duration_time"]
    assert "outlasts the region" in counts.reading("user_time").reason


class TestAnotherProcess:
    SETUP = "from tests.counters.work import in_child, in_thread; in_thread(int); in_child(int)"

    def test_its_old_and_new_threads_and_children_are_counted(self):
        pool = "; import concurrent.futures as f; pool = f.ThreadPoolExecutor(1); pool.submit(int).result()"
        with server(self.SETUP + pool) as (pid, ask):
            counters = Counters("page-faults,user_time,system_time", pid=pid)
            for line in [
                "touch_fresh_pages(10_000)",
                "pool.submit(touch_fresh_pages, 10_000).result()",
                "in_thread(touch_fresh_pages, 10_000)",
                "in_child(touch_fresh_pages, 10_000)",
            ]:
                with counters as counts:
                    touch_fresh_pages(2000), ask(line)
                assert 10_000 <= counts["page-faults"] < 11_000, line
                assert 0 <= counts["user_time"] + counts["system_time"] < 5e9

    def test_one_that_sleeps_counts_zero_and_one_that_has_ended_is_not_counted(self):
        with server() as (pid, _):
            counters = Counters("page-faults", pid=pid)
            with counters as counts:
                pass
            assert counts["page-faults"] == about(0)
        for ended in (counters, Counters("page-faults", pid=pid)):
            with ended as counts, pytest.raises(NotCounted, match="still running"):
                counts["page-faults"]
            with pytest.raises(NotCounted, match=f"process {pid} does not exist"):
                counts["page-faults"]


class TestPerThread:
    @staticmethod
    def rows(counts):
        assert sum(row.values["page-faults"] for row in counts.threads) == about(counts["page-faults"], 50)
        return {row.tid: row.values["page-faults"] for row in counts.threads}

    def test_existing_threads_have_their_own_rows(self):
        with ThreadPoolExecutor(1, "worker") as pool:
            worker = pool.submit(threading.get_native_id).result()
            with Counters("page-faults,task-clock", per_thread=True) as counts:
                touch_fresh_pages(1000), pool.submit(touch_fresh_pages, 2000).result()
        rows = self.rows(counts)
        assert (rows[threading.get_native_id()], rows[worker]) == (about(1000, 30), about(2000, 30))
        assert {row.tid: row.name for row in counts.threads}[worker] == "worker_0"

    @pytest.mark.parametrize("kernel_helps", [True, False])
    def test_later_threads_get_rows_whether_they_end_or_stay(self, kernel_helps, monkeypatch):
        if not kernel_helps:
            monkeypatch.setattr("pytest_pmu.counters.thread_counters.kernel_reports_endings", bool)

        def work(pages):
            time.sleep(0.2)  # time enough to be noticed
            touch_fresh_pages(pages)
            return threading.get_native_id()

        counters = Counters("{page-faults,task-clock}", per_thread=True)
        with ThreadPoolExecutor(2) as pool, counters as counts:
            staying = pool.map(work, (1000, 2000))
            tids = [*staying, in_thread(work, 3000)]
        rows = self.rows(counts)
        assert [rows[tid] for tid in tids] == [about(pages, 100) for pages in (1000, 2000, 3000)]

    def test_threads_too_brief_to_be_noticed_are_still_in_the_rows(self):
        with Counters("page-faults", per_thread=True) as counts:
            for _ in range(20):
                in_thread(touch_fresh_pages, 100)
        assert sum(self.rows(counts).values()) >= 2000

    def test_the_calling_thread_alone(self):
        with Counters("page-faults", per_thread=True, threads=False) as counts:
            touch_fresh_pages(100)
        assert self.rows(counts) == {threading.get_native_id(): about(100)}


def test_a_capture_is_taken_of_each_region(tmp_path):
    counters = Counters("task-clock", sample="page-faults/period=1/")
    with pytest.raises(PmuError, match="no capture"):
        counters.save_capture(tmp_path / "perf.data")
    for pages in (2000, 500):
        with counters as counts:
            touch_fresh_pages(pages)
        assert counters.capture.samples + counters.capture.lost == about(pages, 200)
        assert counts["task-clock"] > 0 and "sampling-counted" in note_codes(counters)
    counters.save_capture(tmp_path / "perf.data")
    assert (tmp_path / "perf.data").read_bytes().startswith(b"PERFILE2")


@pytest.mark.parametrize("scope", [{}, {"per_thread": True}], ids=["plain", "per-thread"])
def test_descriptors_and_threads_go_with_the_counters_even_if_the_region_raises(scope):
    def use():
        with pytest.raises(ZeroDivisionError), Counters("page-faults,task-clock", **scope) as counts:
            raise ZeroDivisionError
        return counts

    use(), gc.collect()
    before = descriptors(), threading.active_count()
    kept = [use() for _ in range(5)]
    assert (descriptors(), threading.active_count()) == before
    assert all(len(counts) == 2 for counts in kept)


def test_memory_does_not_grow_with_use():
    counters = Counters("page-faults,task-clock")

    def use(times):
        for _ in range(times):
            with counters, Counters("page-faults") as counts:
                pass
            counts["page-faults"]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early = use(80)
        assert use(400) - early < 8000
    finally:
        tracemalloc.stop()


def test_a_region_may_be_ended_inside_its_block():
    counters = Counters("page-faults,task-clock")
    with counters as counts:
        touch_fresh_pages(100)
        counters.close()
        touch_fresh_pages(500)
    assert counts["page-faults"] == about(100) and counts["task-clock"] > 0


def test_misuse_is_refused():
    counters = Counters("page-faults")
    for method in (counters.stop, counters.read):
        with pytest.raises(PmuError, match="not running"):
            method()
    with counters as counts, pytest.raises(PmuError, match="already running"):
        counters.start()
    assert "page-faults" in counts


@pytest.mark.parametrize(
    ("specs", "options", "message"),
    [
        (["page-fault"], {}, "Did you mean 'page-faults'"),
        ([["page-faults"]], {}, "must be text"),
        (["faults"], {"pid": "12"}, "process id"),
        (["faults"], {"threads": [1234]}, "True or False"),
        (["faults"], {"children": "no"}, "True or False"),
        (["faults"], {"pid": -1}, "process id"),
        (["faults"], {"cpus": []}, "CPU numbers"),
        (["faults"], {"cpus": 1}, "CPU numbers"),
        (["faults"], {"cpus": [60_000]}, "does not have"),
        (["faults"], {"cpus": [0], "pid": 5}, "cannot go with"),
    ],
)
def test_bad_arguments_are_refused(specs, options, message):
    with pytest.raises(PmuError, match=message):
        Counters(*specs, **options).start()


def test_other_systems_import_it_and_are_told_why():
    script = """
import os, sys, ctypes
sys.platform = "darwin"
sys.modules.update(resource=None, fcntl=None)
for name in ("fork", "register_at_fork", "waitid", "sched_getaffinity", "sched_setaffinity"):
    delattr(os, name)
from pytest_pmu import Counters
with Counters("instructions,page-faults,duration_time,calls(malloc)", per_thread=True) as counts:
    pass
assert not counts and counts.threads == ()
print(counts.reading("page-faults").reason)
"""
    reason = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "needs Linux, and this is darwin" in reason and "bytecodes" in reason
