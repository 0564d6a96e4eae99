"""Changes that are slower or larger with hardly more instructions go red, with no edit to any test."""

import json

import pytest

from tests.support.project import Project

# A line that ends in "# before" or "# after" is only on that side.
LIBRARY = """
import asyncio, functools, gc, itertools, os, socket, threading, time

def work(size=5_000):
    return sum(number for number in range(size))

def hold():
    parts = (bytes(1_000_000) for _ in range(20))
    parts = list(parts)  # after
    return work() + sum(map(len, parts))

def read(path):
    with open(path, "rb") as file:
        return sum(map(len, iter(lambda: file.read(65536), b"")))  # before
        return len(file.read())  # after

def zeroed():
    return bytes(100_000)  # before
    return bytes(16_000_000)  # after

def temporary():
    bytes(100_000).hex  # before
    bytes(10_000_000).hex  # after
    return work()

def collect():
    usual = gc.get_threshold()
    gc.set_threshold(5)  # after
    rows = [[number] for number in range(3000)]
    gc.set_threshold(*usual)
    return rows

def explicit():
    gc.collect()  # after
    return work()

async def endpoint():
    time.sleep(0.05)  # after
    return work()

def serve():
    return asyncio.run(endpoint())

def reread(descriptor):
    os.pread(descriptor, 10_000, 0)  # before
    os.pread(descriptor, 200_000, 0)  # after
    return work()

CALLS = itertools.count(1)

def tenth():
    extra = 2 if next(CALLS) % 10 == 0 else 2  # before
    extra = 40_000 if next(CALLS) % 10 == 0 else 2  # after
    return work(2000) + work(extra)

@functools.cache
def table():
    return work(4_000)  # before
    return work(12_000)  # after

def lazy():
    return table() + work(2000)

def own_threads():
    left, right = socket.socketpair()
    def echo():
        for _ in range(10):
            work(200)
            right.send(right.recv(1))
    thread = threading.Thread(target=echo)
    thread.start()
    for _ in range(10):
        left.send(b"x")
        left.recv(1)
    thread.join()
    left.close(), right.close()

def cycles():
    for _ in range(5000):
        node = [bytes(1000)]
        node.append(node)
"""
TESTS = """
import os, pytest, library

@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("data") / "file").write_bytes(b"x" * 8_000_000)
    return path

def test_read(pmu, path): pmu(library.read, path)

def test_reread(pmu, path):
    with open(path) as file:
        pmu(library.reread, file.fileno())

@pytest.mark.pmu
def test_hold(): library.hold()

NAMES = "zeroed temporary collect explicit serve tenth lazy own_threads cycles"

@pytest.mark.parametrize("name", NAMES.split())
def test_call(pmu, name): pmu(getattr(library, name))
"""
# The test's figure, and the text of the line to blame.
RED = {
    "hold": ("peak-memory", "parts = list(parts)"),
    "read": ("peak-memory", "return len(file.read())"),
    "zeroed": ("peak-memory", "return bytes(16_000_000)"),
    "temporary": ("peak-memory", "bytes(10_000_000).hex"),
    "collect": ("gc-instructions", "gc.set_threshold(5)"),
    "explicit": ("gc-instructions", "gc.collect()"),
    "serve": ("blocked-time", "time.sleep(0.05)"),
    "reread": ("io-bytes", "os.pread(descriptor, 200_000, 0)"),
    "tenth": ("mean({})", "extra = 40_000"),
    "lazy": ("first({})", "return work(12_000)"),
}
BACKENDS = {"valgrind": "instructions", "python": "bytecodes", "perf": "instructions"}


def write(project, side):
    other = "# before" if side == "after" else "# after"
    lines = [line for line in LIBRARY.splitlines() if not line.endswith(other)]
    project.write("library.py", "\n".join(lines))
    return lines


def rows_of(project):
    document = json.loads(project.read("r.json"))
    rows = (*document["rows"], *document["reported"], *document["extras"])
    return {(row["region"] or "hold", row["name"]): row for row in rows}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("valgrind", marks=[pytest.mark.needs("valgrind"), pytest.mark.slow]),
        pytest.param("python", marks=pytest.mark.slow),
        pytest.param("perf", marks=[pytest.mark.needs("pmu", "cc"), pytest.mark.slow]),
    ],
)
def gated(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("extras"))
    project.backend = request.param
    project.write("pytest.ini", f"[pytest]\npmu_backend = {request.param}\npmu_max_time = 100")
    project.write("test_it.py", TESTS)
    write(project, "before")
    project.pytest("--pmu-record=base.pmu").expect(0, passed=12)
    project.lines = write(project, "after")
    project.result = project.pytest("--pmu-compare=base.pmu", "--pmu-report=r.json").expect(1)
    project.rows = rows_of(project)
    return project


def test_each_change_is_red_by_its_figure_with_its_line(gated):
    for name, (figure, text) in RED.items():
        if (figure, gated.backend) == ("gc-instructions", "python"):
            continue
        row = gated.rows[name, figure.format(BACKENDS[gated.backend])]
        assert row["verdict"] == "regressed", row
        if gated.backend == "valgrind" or name not in ("collect", "explicit", "tenth", "lazy"):
            lines = [gated.lines[each["line"] - 1] for each in row["culprits"][0]["lines"]]
            assert text in lines[0], (name, lines)


def test_a_test_that_got_cheaper_and_larger_says_both(gated):
    work = BACKENDS[gated.backend]
    gated.result.says("peak-memory in 'read' rose", f"{work} fell, but peak-memory rose")


def test_waiting_for_its_own_thread_is_not_being_blocked(gated):
    rows = [row for (region, _), row in gated.rows.items() if region == "own_threads"]
    assert len(rows) > 4 and {row["verdict"] for row in rows} <= {"unchanged", "inconclusive", None}
    assert "blocked-time" not in [row["name"] for row in rows if row["verdict"] == "regressed"]


def test_the_figures_are_of_the_right_size(gated):
    for key, size in {("zeroed", "peak-memory"): 16e6, ("reread", "io-bytes"): 200_000}.items():
        assert gated.rows[key]["new"] == pytest.approx(size, rel=0.002)
    assert gated.rows["hold", "peak-memory"]["base"] == pytest.approx(2e6, abs=1.05e6)
    assert gated.rows["serve", "blocked-time"]["new"] > 40e6
    # 5 MB of garbage would pile up with the collector off.
    assert gated.rows["cycles", "peak-memory"]["new"] < 2.5e6


def test_a_figure_is_printed_only_where_it_moved(gated):
    table = gated.result.out.partition("= pmu =")[2].partition("short test summary")[0]
    assert sum(" io-bytes " in line and "note" not in line for line in table.splitlines()) == 1


@pytest.fixture
def small(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python")
    project.write(
        "test_it.py",
        """
        import functools, os, pytest

        @functools.cache
        def table(): return [number for number in range(5000)]

        def test_a(pmu): pmu(lambda: [table() for _ in range(1000)])
        def test_b(pmu): pmu(lambda: [table() for _ in range(1000)])

        @pytest.mark.pmu
        def test_memory(): bytes(int(os.environ.get("SIZE", "1000")))
        """,
    )
    project.pytest("--pmu-record=base.pmu").expect(0, passed=3)
    return project


@pytest.mark.slow
def test_another_selection_does_not_move_a_first_call(small):
    small.pytest("--pmu-compare=base.pmu", "--pmu-strict", "-ktest_b", "--pmu-report=r.json").expect(0)
    assert rows_of(small)["<lambda>", "first(bytecodes)"]["change"] == 0


@pytest.mark.slow
def test_one_line_turns_them_off_and_such_a_baseline_still_gates(small):
    small.env["SIZE"] = "5000000"
    small.pytest("--pmu-compare=base.pmu").expect(1, failed=1, passed=2)
    small.pytest("--pmu-compare=base.pmu", "--pmu-also=io-bytes").expect(0)
    small.write("pytest.ini", "[pytest]\npmu_backend = python\npmu_also =")
    small.pytest("--pmu-compare=base.pmu", "--pmu-strict", "--pmu-record=plain.pmu").expect(0)
    assert {tuple(each["values"]) for each in small.measurements("plain.pmu")} == {
        ("bytecodes", "python-calls")
    }
    result = small.pytest("--pmu-compare=plain.pmu", "--pmu-strict", "--pmu-also=all").expect(0)
    assert result.out.count("the baseline lacks") == result.out.count("not counted here") == 1
    small.pytest("--pmu-also=peak").expect(4).says("--pmu-also takes none, or some of")


def test_given_numbers_of_runs_are_kept(project):
    project.write(
        "test_it.py",
        """
        import pytest

        def ran(name):
            with open(name, "a") as file: file.write("x")

        @pytest.mark.pmu(rounds=1, warmup=0)
        def test_once(): ran("once")

        def test_five(pmu): pmu.run(lambda: ran("five"), rounds=3, warmup=2)

        @pytest.mark.pmu(also=[])
        def test_none(): ran("none")
        """,
    )
    project.pytest("--pmu-record=a.pmu", "--pmu-backend=python", "--pmu-strict").expect(0, passed=3)
    # The native check has a second process, unless its figures are left out.
    assert [len(project.read(name)) for name in ("once", "five", "none")] == [2 * 1, 2 * 5, 5]


@pytest.mark.needs("valgrind")
@pytest.mark.slow
def test_a_long_test_that_became_short_and_large_is_red(project):
    test = "def test_it(pmu): pmu(lambda: (sum(range({})), bytes({})))"
    project.write("test_it.py", test.format(200_000, 1000))
    options = "--pmu-backend=valgrind", "--pmu-max-time=0.5"
    project.pytest("--pmu-record=base.pmu", *options).expect(0)
    assert "gc-instructions" not in project.measurements("base.pmu")[0]["values"]
    project.write("test_it.py", test.format(100, 9_000_000))
    project.pytest("--pmu-compare=base.pmu", *options).expect(1, failed=1).says("peak-memory in", "9 MB")


@pytest.mark.needs("valgrind")
@pytest.mark.slow
def test_the_count_of_code_that_waits_for_a_timer_allows_for_the_clock(project):
    project.write("test_it.py", "import time\ndef test_it(pmu): pmu(time.sleep, 0.02)")
    project.pytest("--pmu-record=a.pmu", "--pmu-backend=valgrind").expect(0)
    assert project.measurements("a.pmu")[0]["readings"][0]["noise"] >= 10_000


def test_a_broken_bound_says_which_run_it_is_of(project):
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu('bytecodes < 2')\ndef test_it(): len([])")
    assert "first run" not in project.pytest().expect(1).out
    project.pytest("--pmu-record=a.pmu", "--pmu-backend=python").expect(1).says(
        "is checked on the test's first run"
    )


NAMED = """
    import itertools, os, time, pytest

    def work(size=1000): return sum(number for number in range(size))

    @pytest.mark.pmu("4MB < peak-memory < 4MiB")
    def test_peak(): bytes(4_100_000)

    @pytest.mark.pmu("peak-memory < 1MB")
    def test_too_large(): bytes(4_100_000)

    @pytest.mark.pmu("15ms < blocked-time", "io-bytes == 3000")
    def test_waiting(pmu):
        descriptor = os.open("/dev/zero", os.O_RDONLY)
        pmu(lambda: (time.sleep(0.02), os.read(descriptor, 3000)))

    @pytest.mark.pmu("first(WORK) > 1.5 * mean(WORK)")
    def test_runs(pmu):
        calls = itertools.count()
        pmu(lambda: work(10_000 if next(calls) % 2 == 0 else 1000))
        assert pmu.counts["mean(WORK)"] == pytest.approx(0.55 * pmu.counts["first(WORK)"], rel=0.1)
"""
NAMED_UNDER_VALGRIND = """
    @pytest.mark.pmu("syscalls == 100", "gc-instructions == 0", "allocated-bytes < 100kB")
    def test_calls(pmu): pmu(lambda: [os.getppid() for _ in range(100)])

    @pytest.mark.pmu(events="peak-memory")
    def test_nested(pmu):
        with pmu.measure("outer") as outer:
            kept = bytes(1_000_000)
            with pmu.measure("inner") as inner:
                bytes(2_000_000)
            bytes(500_000)
        assert (inner["peak-memory"], outer["peak-memory"]) == pytest.approx((2e6, 3e6), rel=0.01)

    @pytest.mark.pmu("peak-memory < 1GB")
    def test_command(pmu): pmu.command(["true"])
"""


@pytest.mark.parametrize(
    "backend", [pytest.param("valgrind", marks=[pytest.mark.needs("valgrind"), pytest.mark.slow]), "python"]
)
def test_each_works_in_bounds_and_counts(project, backend):
    more = backend == "valgrind"
    project.write("test_it.py", (NAMED + NAMED_UNDER_VALGRIND * more).replace("WORK", BACKENDS[backend]))
    result = project.pytest(f"--pmu-backend={backend}")
    result.expect(1, failed=1, **({"passed": 5, "skipped": 1} if more else {"passed": 3}))
    result.says("peak-memory was 4.1 MB, the limit is 1 MB")
