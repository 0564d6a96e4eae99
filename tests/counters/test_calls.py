"""`calls(…)`, on the real kernel's breakpoints."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from pytest_pmu import Counters
from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.events.catalog import EventCatalog
from tests.counters.work import answer_of, in_child, in_thread, server, tally_of

pytestmark = [
    pytest.mark.needs("perf_event", "breakpoints", "cc"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

MANY = [f"f{number}" for number in range(20)]


def build(folder, name, source):
    (folder / f"{name}.c").write_text(source)
    subprocess.run(["cc", "-O0", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so"], cwd=folder, check=True)
    return str(folder / f"{name}.so")


@pytest.fixture(scope="module")
def library():
    source = (
        "".join(f"void {name}(void) {{}}" for name in MANY)
        + """
        int not_a_function;
        static void hidden_step(void) {}
        void parse_one(void) { hidden_step(); hidden_step(); }
        void parse_many(int times) { while (times--) parse_one(); }
        void in_both(void) {}
    """
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # pytest's own folders are closed to other users
        yield ctypes.CDLL(build(Path(folder), "libparser", source))


def reason_for(spec):
    (reading,) = tally_of(spec).readings
    assert reading.value is None
    return reading.reason


def test_twenty_thousand_calls_count_twenty_thousand_without_privileges(library):
    counts, uid = answer_of(f"""
        library, strlen = ctypes.CDLL({library._name!r}), ctypes.CDLL(None).strlen
        drop_privileges()
        with Counters("calls(libparser.so:parse_one)", "calls(strlen)") as counts:
            library.parse_many(20_000)
            for _ in range(20_000):
                strlen(b"text")
        answer = dict(counts), os.getuid()
    """)
    assert uid != 0
    assert counts["calls(libparser.so:parse_one)"] == 20_000
    assert 20_000 <= counts["calls(strlen)"] <= 20_002  # Python's own look-up of `parse_many` calls it too


@pytest.mark.parametrize("symbol", ["hidden_step", "libparser:hidden_step", "{path}:hidden_step"])
def test_a_static_function_is_found_in_the_symbol_table(library, symbol):
    spec = f"calls({symbol.format(path=library._name)})"
    assert tally_of(spec, lambda: library.parse_many(50)).readings[0].value == 100


def test_threads_and_forks_are_counted_and_idle_counters_trap_nothing(library):
    counters = Counters("calls(parse_one)")
    for _ in range(2):
        with counters as counts:
            in_thread(library.parse_many, 30), in_child(library.parse_many, 12)
        assert counts["calls(parse_one)"] == 42
        before = counters._meter._groups[0].read()
        library.parse_many(10)
        assert counters._meter._groups[0].read() == before


def test_calls_in_another_process(library):
    with server(f"library = ctypes.CDLL({library._name!r}); strlen = ctypes.CDLL(None).strlen") as (pid, ask):
        with Counters("calls(hidden_step),calls(strlen)", pid=pid) as counts:
            library.parse_many(1000), ask("library.parse_many(7), [strlen(b'') for _ in range(5000)]")
        assert counts["calls(hidden_step)"] == 14
        assert 5000 <= counts["calls(strlen)"] < 5500


def test_more_functions_than_registers_go_into_passes_apart_from_clocks(library):
    def call_each():
        for times, name in enumerate(MANY):
            for _ in range(times):
                getattr(library, name)()

    calls = ",".join(f"calls(libparser:{name})" for name in MANY)
    passes = PerfBackend().passes(EventCatalog().parse(f"task-clock,{calls},page-faults"), [])
    assert [event.name for group in passes[0] for event in group.events] == ["task-clock", "page-faults"]
    counted = [reading.value for one in passes[1:] for reading in tally_of(one, call_each).readings]
    assert counted == list(range(20)) and len(passes) <= 11

    *_, last = tally_of(calls, call_each).readings
    assert last.value is None and "breakpoint registers" in last.reason


def test_what_is_not_found_is_not_counted(library):
    assert "no function no_such_function in any loaded library" in reason_for("calls(no_such_function)")
    assert "no function not_a_function" in reason_for("calls(not_a_function)")
    assert "no function malloc in libparser" in reason_for("calls(libparser:malloc)")
    assert "no library called libpar is loaded" in reason_for("calls(libpar:parse_one)")


def test_a_library_that_is_loaded_later_is_found_then_and_a_shared_name_must_be_qualified(library, tmp_path):
    assert "no library" in reason_for("calls(libother:in_both)")
    other = ctypes.CDLL(build(tmp_path, "libother", "void in_both(void) {}"))
    assert "Choose one, as in calls(lib" in reason_for("calls(in_both)")
    readings = tally_of("calls(libother:in_both),calls(libparser:in_both)", other.in_both).readings
    assert [reading.value for reading in readings] == [1, 0]
    assert readings[0].encoding == "calls(libother:in_both):u"  # no address, which changes from run to run


def test_a_watchpoint_counts_writes():
    cell = ctypes.c_uint64()
    with Counters(f"mem:{ctypes.addressof(cell):#x}/8:w") as counts:
        for _ in range(25):
            ctypes.memset(ctypes.addressof(cell), os.getpid() % 256, 1)
    assert list(counts.values()) == [25]


def test_a_region_that_executes_a_program_is_not_counted_and_the_next_is(library):
    counters = Counters("calls(parse_one)", "page-faults")
    for _ in range(10):
        with counters as counts:
            in_thread(subprocess.run, ["true"])
        assert "executed another program" in counts.reading("calls(parse_one)").reason
        assert counts["page-faults"] > 0
        with counters as counts:
            library.parse_many(3), in_child(library.parse_many, 4)
        assert counts["calls(parse_one)"] == 7
    counters.close()


@pytest.mark.parametrize("keyword", ["children", "threads"])
def test_a_program_is_no_obstacle_when_children_are_left_out(library, keyword):
    with Counters("calls(parse_one)", **{keyword: False}) as counts:
        subprocess.run(["true"]), library.parse_many(3)
    assert counts["calls(parse_one)"] == 3


def test_calls_in_a_markers_bound(project):
    project.write(
        "test_it.py",
        """
        import ctypes, subprocess, pytest
        getppid = ctypes.CDLL(None).getppid
        pytestmark = pytest.mark.pmu("calls(getppid) <= 1")
        def test_holds(): getppid()
        def test_broken(): getppid(), getppid()
        def test_unseen(): subprocess.run(["true"])
        """,
    )
    out = project.pytest("-rs").expect(1, passed=1, failed=1, skipped=1).out
    assert "calls(getppid) was 2" in out
    assert "executed another program" in out
