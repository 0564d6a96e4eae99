"""A test's verdict does not depend on the tests that ran before it, or on which are selected."""

import json
import random
import socket
import sys

import pytest

from tests.support.comparing import compare, moved, verdicts
from tests.support.project import Project

# A line that ends in "# before" or "# after" is only on that side.
LIBRARY = """
import functools, os, re, tempfile

def work(turns):
    return sum(number for number in range(turns))

@functools.cache
def table():
    return work(5000)

def a():
    table()  # before
    return work(2000)

def b():
    return table() + work(2000)

@functools.cache
def other_table():
    return work(2000)  # before
    return work(6000)  # after

def matches(text):
    pattern = re.compile("(shared|pattern)+[a-z]{2,}")  # before
    return pattern.match(text)  # before
    renamed = re.compile("(shared|pattern)+[a-z]{2,}")  # after
    return renamed.match(text)  # after

SIZE = 100  # before
SIZE = 1000  # after

def from_a_file(name, turns):
    path = os.path.join(tempfile.gettempdir(), name)
    if not os.path.exists(path):
        with open(path, "w") as file:
            file.write(str(work(turns)))

@functools.cache
def cleared_by_a_hook():
    return work(1000)  # before
    return work(1140)  # after

def lazily():
    import heavy
"""
HEAD = """
import re, pytest, library
pytestmark = pytest.mark.pmu
once = pytest.mark.pmu(rounds=1, warmup=0)

@pytest.fixture(scope="module")
def shared():
    return {"rows": list(range(3000))}

def with_rows(shared):
    if "index" not in shared:
        shared["index"] = {row: row for row in shared["rows"]}
    library.work(1000)
"""
TESTS = {
    "a": "def test_a(): library.a()",
    "b": "def test_b(): library.b()",
    "dearer_first_call": "def test_dearer_first_call(): library.other_table(); library.work(1000)",
    "first_match": "@once\ndef test_first_match(): library.matches('x')",
    "second_match": "@once\ndef test_second_match(): library.matches('y')",
    "constant": "@once\ndef test_constant(): library.work(library.SIZE)",
    "file": "@once\ndef test_file(): library.from_a_file('one', 1000)",
    "same_file": "@once\ndef test_same_file(): library.from_a_file('one', 1000)",
    "dearer_file": "@once\ndef test_dearer_file(): library.from_a_file('two', library.SIZE * 10)",
    "import": "@once\ndef test_import(): library.lazily()",
    "same_import": "def test_same_import(): library.lazily(); library.work(1000)",
    "fixture": "def test_fixture(shared): with_rows(shared)",
    "same_fixture": "@once\ndef test_same_fixture(shared): with_rows(shared)",
}
NEWCOMERS = (
    "def test_new_{}(): pass",
    "def test_new_{}(): re.purge(); library.table.cache_clear()",
    "def test_new_{}(): library.table(); library.other_table(); library.matches(''); library.lazily()",
    "def test_new_{}(): library.from_a_file('one', 1); library.from_a_file('two', 1)",
    "def test_new_{}(shared): with_rows(shared); shared['rows'].clear()",
)
FILES = ("test_one.py", "test_two.py")
MOVED = {
    "test_a": {"first(bytecodes)": "improved"},
    "test_dearer_first_call": {"first(bytecodes)": "regressed"},
    "test_constant": {"bytecodes": "regressed"},
    "test_dearer_file": {"bytecodes": "regressed"},
}


def write_library(project, side):
    other = "# before" if side == "after" else "# after"
    project.write("library.py", "\n".join(line for line in LIBRARY.splitlines() if not line.endswith(other)))


def new_project(folder, settings=""):
    project = Project(folder)
    project.write("pytest.ini", f"[pytest]\npmu_backend = python\npmu_also = first\n{settings}")
    project.write("heavy.py", "import library\nTABLE = library.work(5000)")
    write_library(project, "before")
    return project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Recorded before the library's change."""
    project = new_project(tmp_path_factory.mktemp("independence"))
    for file in FILES:
        project.write(file, "\n".join([HEAD, *TESTS.values()]))
    project.pytest("--pmu-record=base.pmu").expect(0, passed=2 * len(TESTS))
    write_library(project, "after")
    return project


@pytest.fixture
def changed(original, tmp_path):
    return original.copy_to(tmp_path / "project")


@pytest.fixture(scope="module")
def report(original, tmp_path_factory):
    return compare(original.copy_to(tmp_path_factory.mktemp("all")), red=True)


def counts(report):
    return {(row["test"], row["name"]): row["new"] for row in (*report["rows"], *report["extras"])}


def test_a_test_that_stops_filling_a_cache_does_not_turn_the_next_one_red(report):
    assert moved(report)["test_a"] == MOVED["test_a"] and "test_b" not in moved(report)


def test_a_result_that_is_kept_in_tmpdir_is_computed_in_every_process(report):
    assert verdicts(report)["test_dearer_file"] == "regressed"
    first, second = (
        counts(report)[f"test_one.py::test_{name}", "bytecodes"] for name in ("file", "same_file")
    )
    assert first == second > 5000


def test_only_what_the_change_touched_has_moved(report):
    assert moved(report) == MOVED


def test_an_empty_test_above_it_does_not_hide_a_dearer_first_call(changed):
    changed.write(FILES[0], "\n".join([HEAD, "def test_empty(): pass", *TESTS.values()]))
    report = compare(changed, FILES[0], "-k", "empty or first_call", red=True)
    assert moved(report)["test_dearer_first_call"] == MOVED["test_dearer_first_call"]


def test_alone_a_test_that_runs_once_is_red_for_a_constant_and_green_after_a_rename(changed):
    report = compare(changed, FILES[0], "-k", "constant or second_match", red=True)
    assert verdicts(report) == {"test_constant": "regressed", "test_second_match": "unchanged"}


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))]
)
def test_shuffling_selecting_and_inserting_tests_changes_no_verdict(report, changed, seed):
    generator, selection = random.Random(seed), []
    for file in (*FILES, "test_added.py"):
        tests = [text.format(n) for n, text in enumerate(generator.choices(NEWCOMERS, k=3))]
        tests += TESTS.values() if file in FILES else ()
        generator.shuffle(tests)
        changed.write(file, "\n".join([HEAD, *tests]))
        names = [text.partition("def ")[2].partition("(")[0] for text in tests]
        selection += (f"{file}::{name}" for name in names if generator.random() < 0.6)
    generator.shuffle(selection)
    earlier = {test.partition("::")[2] for test in selection if "_new_" not in test}
    expected = {test: figures for test, figures in MOVED.items() if test in earlier}
    red = any("regressed" in figures.values() for figures in expected.values())
    shuffled = compare(changed, *selection, red=red)
    assert {test: figures for test, figures in moved(shuffled).items() if "_new_" not in test} == expected
    kept = {key: count for key, count in counts(shuffled).items() if "_new_" not in key[0]}
    assert kept == {key: count for key, count in counts(report).items() if key[0] in selection}


def test_an_unmeasured_test_does_not_warm_one_in_pytests_own_process(tmp_path):
    project = new_project(tmp_path, "pmu_isolate = false")
    project.write("test_a.py", "import library\ndef test_unmarked(): library.matches('')")
    project.write("test_it.py", HEAD + TESTS["first_match"])
    project.pytest("--pmu-record=base.pmu").expect(0, passed=2)
    assert verdicts(compare(project, "-m", "pmu", red=False)) == {"test_first_match": "unchanged"}


@pytest.mark.parametrize("hook", ["pytest_runtest_setup", "pytest_runtest_teardown"])
def test_a_plugins_hook_that_clears_a_cache_runs_for_every_repeat(tmp_path, hook):
    project = new_project(tmp_path)
    project.write("conftest.py", "pytest_plugins = ['clearing']")
    project.write("clearing.py", f"import library\ndef {hook}(): library.cleared_by_a_hook.cache_clear()")
    project.write("test_it.py", HEAD + "def test_it(): library.cleared_by_a_hook()")
    project.pytest("--pmu-record=base.pmu").expect(0)
    write_library(project, "after")
    (row,) = compare(project, red=True)["rows"]
    assert row["change"] == pytest.approx(0.14, abs=0.01)


@pytest.mark.slow
def test_a_lazy_import_counts_the_same_with_and_without_cached_bytecode(tmp_path):
    project = new_project(tmp_path)
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    project.write("test_it.py", "\n".join([HEAD, TESTS["import"], TESTS["same_import"]]))

    def recorded(*flags):
        python, *arguments = project.pytest_argv("--pmu-record=a.pmu")
        project.run(python, *flags, *arguments).expect(0, passed=2)
        return [project.values("a.pmu", name) for name in ("bytecodes", "first(bytecodes)")]

    never_written = recorded("-B")
    assert not list(project.path.glob("__pycache__/heavy.*"))
    missing = recorded()
    project.run(sys.executable, "-c", "import heavy").expect(0)
    assert never_written == missing == recorded() == recorded("-B")
    assert missing[0]["test_import"] > 25_000


OWNERS = """
    import asyncio, concurrent.futures, socket, sqlite3, pytest
    pytestmark = [pytest.mark.pmu(rounds=1, warmup=0), pytest.mark.parametrize("n", range(3))]

    @pytest.fixture(scope="session")
    def listener():
        with socket.create_server(("127.0.0.1", PORT)) as server:
            yield server

    def test_port(listener, n):
        with socket.create_connection(listener.getsockname()) as client, listener.accept()[0] as served:
            client.send(bytes([n]))
            assert served.recv(1) == bytes([n])

    @pytest.fixture(scope="session")
    def pool():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.done = [pool.submit(int).result()]
            yield pool

    def test_thread_pool(pool, n):
        pool.submit(pool.done.append, n).result(timeout=60)
        assert pool.done == [0, n]

    @pytest.fixture(scope="session")
    def database(tmp_path_factory):
        database = sqlite3.connect(tmp_path_factory.mktemp("database") / "rows.db")
        database.execute("create table rows (n)")
        yield database
        database.close()

    def test_sqlite(database, n):
        with database:
            database.execute("insert into rows values (?)", [n])
        assert database.execute("select n from rows").fetchall() == [(n,)]

    @pytest.fixture(scope="module")
    def opened():
        with open(__file__, "rb", buffering=0) as file:
            yield file

    def test_open_file(opened, n):
        assert opened.tell() == 0 and opened.read(10)

    @pytest.fixture(scope="session")
    def loop():
        loop = asyncio.new_event_loop()
        loop.done = []
        yield loop
        loop.close()

    def test_event_loop(loop, n):
        loop.run_until_complete(loop.run_in_executor(None, loop.done.append, n))
        assert loop.done == [n]

    def test_tmp_path(tmp_path_factory, n):
        (tmp_path_factory.getbasetemp() / "made once").mkdir()
"""


def test_fixtures_that_own_what_a_fork_cannot_copy_give_each_test_the_same_state(tmp_path):
    project = new_project(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.write("test_it.py", OWNERS.replace("PORT", str(port)))
    project.pytest("--pmu-record=base.pmu").expect(0, passed=18)


def test_a_unittest_case_can_have_fixtures_of_the_session_and_of_its_class(tmp_path):
    project = new_project(tmp_path)
    source = """
        import unittest, pytest

        @pytest.fixture(scope="session", autouse=True)
        def wide(): pass

        @pytest.mark.pmu(rounds=1, warmup=0)
        class TestIt(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.rows = []

            def test_one(self):
                self.rows.append(1)
                assert self.rows == [1]

            test_two = test_one
    """
    project.write("test_it.py", source)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=2)


def test_pytest_rerunfailures_beside_xdist_does_not_cost_each_test_a_new_process(tmp_path):
    project = new_project(tmp_path)
    project.write("conftest.py", "with open('starts', 'a') as file: file.write('x')")
    project.write("test_it.py", "\n".join([HEAD, TESTS["a"], TESTS["b"]]))
    project.pytest("--pmu-record=base.pmu", "-p", "xdist", "-p", "rerunfailures").expect(0, passed=2)
    assert project.read("starts") == "xx"


MEETING = """
    import json, os, time, pytest

    @pytest.fixture
    def met(worker_id, request):
        with open(request.node.name, "w") as file:
            json.dump([worker_id, os.environ["PYTEST_XDIST_WORKER"]], file)
        for _ in range(1200):
            if os.path.exists("test_one") and os.path.exists("test_two"):
                return
            time.sleep(0.05)
        pytest.fail("the other test is not running")

    pytestmark = pytest.mark.pmu(rounds=1, warmup=0)
    def test_one(met): pass
    def test_two(met): pass
"""


def test_two_xdist_workers_measure_at_once_each_under_its_own_id(tmp_path):
    project = new_project(tmp_path)
    project.write("test_it.py", MEETING)
    project.pytest("--pmu-record=base.pmu", "-p", "xdist", "-n", "2").expect(0, passed=2)
    ids = sorted(json.loads(project.read(name)) for name in ("test_one", "test_two"))
    assert ids == [["gw0", "gw0"], ["gw1", "gw1"]]


def test_what_rules_out_a_fork_is_named_and_each_test_still_runs_alone(project):
    project.write(
        "test_it.py",
        """
        import threading, pytest

        threading.Thread(target=threading.Event().wait, daemon=True).start()
        seen = set()

        @pytest.mark.pmu(backend="python")
        @pytest.mark.parametrize("name", "ab")
        def test_it(name):
            seen.add(name)
            assert seen == {name}
        """,
    )
    project.pytest("--pmu-record").expect(0, passed=2).says("the test's file has started a thread")


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_the_memory_that_an_earlier_test_frees_moves_no_estimate_of_cycles(project):
    project.write(
        "test_it.py",
        """
        import os, pytest

        pytestmark = pytest.mark.pmu
        held = []

        def test_frees():
            blocks = [bytearray(50_000) for _ in range(200)]
            held[:] = blocks[: int(os.environ["HELD"])]

        def test_after_it():
            [bytearray(50_000) for _ in range(200)]
        """,
    )
    estimates = []
    for held in ("000", "200"):
        project.env["HELD"] = held
        project.pytest("--pmu-backend=valgrind", "--pmu-record=run.pmu").expect(0)
        estimates.append(project.values("run.pmu", "estimated-cycles")["test_after_it"])
    assert estimates[1] == pytest.approx(estimates[0], rel=0.02)


@pytest.mark.slow
def test_the_conftest_of_another_selected_folder_warms_nothing(project):
    project.write("pytest.ini", "[pytest]\npythonpath = .\npmu_backend = python\n")
    project.write(
        "lib.py", "import functools\n@functools.cache\ndef table(): return [n for n in range(9000)]"
    )
    project.write(
        "tests/b/conftest.py",
        "import lib\nlib.table()\ndef pytest_addoption(parser): parser.addoption('--b')",
    )
    for folder in "ab":
        project.write(
            f"tests/{folder}/test_{folder}.py", "import lib\ndef test_it(pmu): pmu(lambda: lib.table())"
        )
    project.pytest("--pmu-record=base.pmu", "tests/a", "tests/b").expect(0)
    assert not moved(compare(project, "tests/a", red=False))
    project.pytest("--pmu-record=other.pmu", "tests/a", "tests/b", "--b=1").expect(0, passed=2)


@pytest.mark.slow
def test_a_result_that_the_first_process_leaves_in_the_working_tree_hides_no_rise(project):
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.pmu(backend="python", rounds=1, warmup=0)
        def test_it():
            turns = os.environ["TURNS"]
            if not os.path.exists(turns):
                for _ in range(int(turns)): pass
                os.mkdir(turns)
        """,
    )
    project.env["TURNS"] = "1000"
    project.pytest("--pmu-record=base.pmu").expect(0)
    project.env["TURNS"] = "9000"
    assert verdicts(compare(project, red=True)) == {"test_it": "regressed"}


@pytest.mark.slow
@pytest.mark.parametrize("dist", ["loadgroup", "loadfile"])
def test_tests_that_xdist_keeps_together_are_not_measured_at_once(project, dist):
    project.write(
        "test_it.py",
        """
        import os, time, pytest

        @pytest.mark.pmu(backend="python", rounds=1, warmup=0)
        @pytest.mark.xdist_group("lock")
        @pytest.mark.parametrize("number", range(4))
        def test_it(number):
            os.mkdir("lock")
            time.sleep(0.3)
            os.rmdir("lock")
        """,
    )
    project.pytest("--pmu-record", "-p", "xdist", "-n2", f"--dist={dist}").expect(0, passed=4)
