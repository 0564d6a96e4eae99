"""The hardware path. In the guest only instructions and cycles count, so every event here is one of those."""

import os
import subprocess
import threading
from contextlib import closing
from functools import partial

import pytest

from pytest_pmu import Counters, NotCounted
from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.counters.known_work import loop_of
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Scope
from tests.counters.work import (
    answer_of,
    in_child,
    in_thread,
    least_in_turn,
    note_codes,
    server,
    span,
    tally_of,
)

pytestmark = pytest.mark.needs("pmu")


def named(count, start=0, modifiers=""):
    return [f"instructions/name=i{number}/{modifiers}" for number in range(start, start + count)]


def braces(specs):
    return "{" + ",".join(specs) + "}"


SIXTEEN = ",".join([*named(12), braces(named(4, 12))])


def least(counters, work, rounds=12):
    values = []
    for _ in range(rounds):
        with counters as counts:
            work()
        values.append(counts["instructions"])
    return min(values)


def test_a_loop_in_machine_code_counts_its_instructions():
    counters = Counters("instructions")
    (less,), (more,) = least_in_turn(
        lambda work: [least(counters, work, 1)], [loop_of(1000), loop_of(1_001_000)]
    )
    assert more - less == pytest.approx(2_000_000, abs=50)


@pytest.mark.needs("guest")
@pytest.mark.parametrize("user", ["", "drop_privileges()"], ids=["root", "unprivileged"])
def test_exact_and_calibrated_from_the_first_use(user):
    first, short, loops, uid = answer_of(f"""
        {user}
        def count(turns):
            counters, loop = Counters("instructions"), loop_of(turns)
            with counters as counts:
                loop()
            return counts["instructions"]
        def empty():
            with Counters("instructions") as counts:
                pass
            yield counts["instructions"]
            with Counters("instructions") as counts:  # frees nothing inside the region
                pass
            yield counts["instructions"]
            counters = Counters("instructions")
            counters.start()
            yield counters.stop()["instructions"]
        def on_a_meter(work):
            return [tally_of("instructions", work).readings[0].value]
        first = list(empty())
        short = count(1000)
        answer = first, short, least_in_turn(on_a_meter, [loop_of(1000), loop_of(1_001_000)]), os.getuid()
    """)
    assert bool(uid) == bool(user)
    assert max(first) <= 50
    assert loops[1][0] - loops[0][0] == 2_000_000
    assert 2000 < short < 4000  # the loop and the ctypes call that reaches it: no more is subtracted


@pytest.mark.parametrize("specs", ["instructions", "cycles,instructions,page-faults,duration_time"])
def test_empty_regions_read_nothing_however_they_are_marked(specs):
    counters = Counters(specs)
    regions = {"with": [], "start": [], "interval": []}
    for _ in range(21):
        with counters as counts:
            pass
        regions["with"].append(counts)
        counters.start()
        counts = counters.stop()
        regions["start"].append(counts)
        counters.start()
        counters.read()
        counts = counters.read()
        counters.stop()
        regions["interval"].append(counts)
    for way, all_counts in regions.items():
        readings = sorted((counts.reading("instructions") for counts in all_counts), key=lambda r: r.value)
        # An interval holds the bookkeeping of the `read` before it, whose allocations vary.
        assert readings[10].value <= (1000 if way == "interval" else 50), way
        assert readings[10].raw > 500, way


def test_the_edges_cost_the_same_with_many_threads():
    def cost():
        with closing(PerfBackend().open(EventCatalog().parse("instructions"), Scope())) as meter:
            return min(span(meter).readings[0].value for _ in range(15))

    cost()
    alone, release = cost(), threading.Event()
    threads = [threading.Thread(target=release.wait) for _ in range(30)]
    for thread in threads:
        thread.start()
    try:
        assert cost() == pytest.approx(alone, abs=20)
    finally:
        release.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("elsewhere", [in_thread, in_child])
def test_later_threads_and_children_are_counted(elsewhere):
    counters = Counters("instructions")
    less, more = (least(counters, partial(elsewhere, loop_of(turns)), 3) for turns in (1, 5_000_001))
    assert more - less == pytest.approx(10_000_000, rel=0.01)


def test_a_metric_opens_its_events():
    with Counters("IPC") as counts:
        loop_of(1_000_000)()
    assert counts["IPC"] == pytest.approx(counts["instructions"] / counts["cycles"])


@pytest.mark.needs("guest")
def test_an_event_that_the_cpu_lacks_leaves_the_others_counted():
    counters = Counters("instructions,{L1-dcache-prefetch-misses,cycles},r3ff")
    with counters as counts:
        loop_of(1_000_000)()
    assert counts["instructions"] > 2_000_000 and counts["cycles"] > 2_000_000
    with pytest.raises(NotCounted, match=r"this CPU has no such event.*pytest-pmu list"):
        counts["L1-dcache-prefetch-misses"]
    assert "read-zero" in note_codes(counters)


def test_sixteen_events_are_multiplexed_and_say_so():
    counters = Counters(SIXTEEN)
    with counters as counts:
        loop_of(150_000_000)()
    assert list(counts) == [f"i{number}" for number in range(16)]
    readings = [counts.reading(name) for name in counts]
    for reading in readings:
        assert reading.estimated and 0 < reading.ratio < 1
        assert reading.raw < reading.value == pytest.approx(300_000_000, rel=0.1)
    assert len({(reading.ratio, reading.group) for reading in readings[12:]}) == 1
    assert len({reading.group for reading in readings}) == 13
    assert len({reading.ratio for reading in readings[:12]}) > 1
    assert note_codes(counters) == ["estimate"] * 16


def test_an_event_whose_turn_never_came_is_not_counted():
    readings = tally_of(",".join(named(40)), loop_of(10)).readings
    missed = [reading for reading in readings if reading.running == 0]
    assert missed
    assert all(reading.value is None and "never got a counter" in reading.reason for reading in missed)


def test_sixteen_events_are_exact_in_passes():
    groups = EventCatalog().parse(SIXTEEN)
    passes = PerfBackend().passes(groups, [frozenset({"i0", "i11"})])
    names = [[event.name for group in one for event in group.events] for one in passes]
    assert 1 < len(passes) <= 5
    assert sorted(sum(names, [])) == sorted(f"i{number}" for number in range(16))  # noqa: RUF017
    assert all(one == sorted(one, key=lambda name: int(name[1:])) for one in names)
    assert any({"i0", "i11"} <= set(one) for one in names)

    def exact_counts(meter, work):
        readings = span(meter, work).readings
        assert not any(reading.estimated for reading in readings)
        return [reading.value for reading in readings]

    for one in passes:
        with closing(PerfBackend().open(one, Scope())) as meter:
            less, more = least_in_turn(partial(exact_counts, meter), [loop_of(1000), loop_of(5_001_000)])
        assert more == pytest.approx([count + 10_000_000 for count in less], abs=50)


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(7, marks=pytest.mark.needs("guest"), id="opens-and-never-runs"),
        pytest.param(40, id="refused"),
    ],
)
def test_an_oversized_group_is_explained_and_disturbs_nothing(size):
    *members, other = tally_of(f"{braces(named(size))},cycles", loop_of(5_000_000)).readings
    for reading in members:
        assert reading.value is None
        assert f"group of {size} events needs more counters" in reading.reason and "Split" in reading.reason
    assert other.value and not other.estimated


def test_an_oversized_weak_group_falls_apart():
    readings = tally_of(f"{braces(named(12))}:W", loop_of(50_000_000)).readings
    assert all(reading.value for reading in readings)
    assert len({reading.group for reading in readings}) == 12


def test_pinned_events_beyond_the_counters_are_not_counted():
    readings = tally_of(",".join(named(40, modifiers="D")), loop_of(1000)).readings
    assert readings[0].value >= 2000
    assert readings[-1].value is None and "pinned" in readings[-1].reason


def test_counters_that_are_idle_leave_the_pmu_to_others():
    idle = [Counters("instructions") for _ in range(12)]
    for counters in idle:
        with counters as counts:
            loop_of(3_000_000)()
        assert not counts.reading("instructions").estimated


def test_intervals_add_up_to_the_region():
    counters, short, long = Counters("instructions"), loop_of(1_000_000), loop_of(3_000_000)
    counters.start()
    short()
    first = counters.read()
    long()
    second = counters.read()
    whole = counters.stop()
    assert first["instructions"] == pytest.approx(2_000_000, abs=10_000)
    assert second["instructions"] == pytest.approx(6_000_000, abs=10_000)
    assert whole["instructions"] == pytest.approx(first["instructions"] + second["instructions"], abs=2000)


def test_a_process_that_starts_threads_after_the_attach_is_fully_counted():
    setup = """
        def work(turns):
            threads = [threading.Thread(target=loop_of(turns)) for _ in range(3)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
        work(1)
    """
    with server(setup) as (pid, ask), Counters("{instructions,cycles}", pid=pid, per_thread=True) as counts:
        ask("work(30_000_000)")
    assert counts["instructions"] == pytest.approx(180_000_000, rel=0.01)
    workers = [row for row in counts.threads if row.tid not in (pid, 0)]
    assert len(workers) == 3
    # Each may have had a time slice before it was noticed.
    assert all(row.values["instructions"] > 40_000_000 and row.values["cycles"] for row in workers)
    attributed = sum(row.values["instructions"] for row in counts.threads)
    assert attributed == pytest.approx(counts["instructions"], rel=0.01)


def test_a_command_is_counted_from_its_exec():
    with closing(PerfBackend().open_command(EventCatalog().parse("instructions"), Scope())) as meter:

        def run():
            loop_of(20_000_000)()
            subprocess.run(["true"], check=True)

        first, second = (span(meter, run).readings[0].value for _ in range(2))
    assert 10_000 < first < 5_000_000
    assert second == pytest.approx(first, rel=0.05)


def test_a_region_that_costs_less_than_measuring_it_gets_a_note():
    counters = Counters("instructions")
    least(counters, int)
    assert note_codes(counters) == ["too-short"]
    least(counters, loop_of(100_000), 1)
    assert counters.notes == ()


@pytest.mark.needs("guest")
class TestWithPrivileges:
    def test_whole_cpus(self):
        with server() as (_, ask), Counters("instructions,context-switches", cpus=[0]) as counts:
            ask("loop_of(20_000_000)()")
        assert counts["instructions"] == pytest.approx(40_000_000, rel=0.1)
        assert counts["context-switches"] >= 2
        assert counts.reading("instructions").system_wide

    def test_system_calls_and_tracepoints(self):
        with Counters("syscalls,syscalls:sys_enter_getppid,syscalls:sys_enter_get?id") as counts:
            for _ in range(100):
                os.getppid(), os.getuid(), os.getgid()
        assert dict(counts) == {
            "syscalls": 300,
            "syscalls:sys_enter_getppid": 100,
            "syscalls:sys_enter_get?id": 200,
        }

    def test_the_kernel_is_left_out_unless_asked_for(self):
        with Counters("instructions,instructions:k") as counts:
            os.urandom(1 << 20)
        assert counts["instructions:k"] > 1_000_000 > counts["instructions"]

    def test_what_an_ordinary_user_may_not_count_says_why(self):
        reasons, calls = answer_of("""
            drop_privileges()
            def reason(spec, **scope):
                with Counters(spec, **scope) as counts:
                    pass
                return counts.reading(spec).reason
            reasons = [reason("instructions:k"), reason("cycles", cpus=[0])]
            reasons += [reason("cycles", pid=1), reason("syscalls")]
            strlen = ctypes.CDLL(None).strlen
            with Counters("calls(strlen)") as counts:
                for _ in range(2000):
                    strlen(b"text")
            answer = reasons, counts["calls(strlen)"]
        """)
        for reason, phrase in zip(reasons, ["paranoid=1", "paranoid=0", "process 1", "tracefs"], strict=True):
            assert phrase in reason
        assert calls == 2000
