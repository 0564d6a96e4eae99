"""One recording of every kind of test, on each back end. Valgrind is slow to start, so the cases share it."""

from collections import Counter
from types import SimpleNamespace

import pytest

from tests.support.backends import EXACT, LIBRARY
from tests.support.project import Project

CONFTEST = """
    import socket, sqlite3, pytest
    from library import note

    @pytest.fixture(scope="session")
    def exclusive(request):
        database = sqlite3.connect("only.db", timeout=0)
        database.execute("begin exclusive")
        server = socket.socket(socket.AF_UNIX)
        server.bind(f"\\0{hash(tuple(map(ord, str(request.config.rootpath))))}")
        note("exclusive up")
        yield database
        server.close()
        database.close()
        note("exclusive down")
"""
KINDS = """
    import asyncio, unittest, pytest
    from library import work

    pytestmark = pytest.mark.pmu

    @pytest.fixture
    def costly():
        work(3000)
        yield
        work(3000)

    def test_plain(): work(300)
    def test_fixture(costly): work(300)
    def test_empty(): pass

    @pytest.mark.parametrize("turns", [300, 600])
    def test_parametrised(turns): work(turns)

    class TestClass:
        def setup_method(self):
            assert not vars(self)
            self.used = True

        def test_method(self): work(300)

    class Unit(unittest.TestCase):
        def setUp(self):
            assert not hasattr(self, "used")
            self.used = work(3000)

        def test_unittest(self): work(300)

    class AsyncUnit(unittest.IsolatedAsyncioTestCase):
        async def asyncSetUp(self): work(30_000)

        async def test_async_unittest(self):
            await asyncio.sleep(0)
            work(3000)

    @pytest.fixture
    def anyio_backend(): return "asyncio"

    @pytest.mark.asyncio
    async def test_asyncio(costly):
        await asyncio.sleep(0)
        work(3000)

    @pytest.mark.anyio
    async def test_anyio(costly):
        await asyncio.sleep(0)
        work(3000)
"""
ENDINGS = """
    import gc, os, signal, sys, unittest, warnings, pytest

    pytestmark = pytest.mark.pmu
    runs = []

    @pytest.fixture(scope="module", autouse=True)
    def state_is_kept():
        def state():
            return gc.isenabled(), signal.getsignal(signal.SIGINT), sys.gettrace(), len(os.listdir("/dev/fd"))
        before = state()
        yield
        assert state() == before

    def test_raises():
        print("said by the body")
        assert [1, 2] == [1, 3]

    def test_skips(): pytest.skip("not today")

    @pytest.mark.xfail(reason="known")
    def test_xfails(): raise KeyError

    @pytest.mark.xfail(strict=True)
    @pytest.mark.pmu("EVENT < 0")
    def test_xfail_covers_a_bound(): pass

    def test_fails_after_a_region(pmu):
        with pmu.measure(): pass
        raise ValueError("after the region")

    @pytest.fixture
    def broken(): raise OSError("in a fixture")

    def test_setup_error(broken): pass

    class Unit(unittest.TestCase):
        def test_unittest_fails(self): self.assertEqual(1, 2)

    def test_only_a_repeat_fails():
        runs.append(1)
        assert len(runs) == 1

    def test_warns(record_property):
        record_property("mine", object)
        warnings.warn(UserWarning("from the body"))
"""
REPEATS = """
    import functools, pytest
    from library import note, work

    @pytest.fixture
    def fresh():
        note("fixture")
        return []

    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_once(): note("once")

    @pytest.mark.pmu(rounds=3, warmup=2)
    def test_five(fresh):
        assert not fresh
        fresh.append(note("five"))

    def test_callable(pmu):
        note("outside")
        assert pmu.run(lambda n: note("inside") or n, setup=lambda: 7, name="seven", rounds=2, warmup=1) == 7

    @pytest.mark.pmu
    @pytest.mark.parametrize("items", [[3, 1, 2]])
    def test_fresh_parameters(items):
        assert items == [3, 1, 2]
        items.sort()

    class Mode:
        def __init__(self): self.options = []

    THOROUGH, MISSING = Mode(), object()

    @pytest.mark.pmu
    @pytest.mark.parametrize(("mode", "items"), [(THOROUGH, [MISSING, 1])], ids=["kept"])
    def test_identity(mode, items):
        assert mode is THOROUGH and items.pop() == 1 and items.pop() is MISSING

    @pytest.mark.pmu
    @pytest.mark.parametrize("data", [bytes(100_000_000)], ids=["huge"])
    def test_large_parameter(data): len(data)

    memoised = functools.lru_cache(work)

    @pytest.mark.pmu
    def test_cached(): memoised(2000)

    @pytest.mark.pmu(warmup=1)
    def test_cache_hit_is_meant(): memoised(2001)

    @pytest.mark.pmu("EVENT < 100 * TURN")
    def test_bound_sees_the_first_run(): memoised(2002)

    def test_nested(pmu):
        with pmu.measure("outer") as outer:
            work(1000)
            with pmu.measure("inner") as inner:
                work(2000)
        assert outer["EVENT"] > inner["EVENT"] > 0
        for _ in range(2):
            with pmu.measure("again"): pass

    def test_unmarked_before(exclusive): pass

    @pytest.mark.pmu
    def test_marked_with_the_database(exclusive): pass

    def test_unmarked_after(exclusive): pass
"""
OTHERS = """
    import concurrent.futures, multiprocessing, os, subprocess, threading, time, pytest
    from library import work

    pytestmark = pytest.mark.pmu(rounds=2, warmup=2)

    @pytest.fixture(scope="module")
    def pool():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            yield pool

    def test_in_a_warm_pool(pool): pool.submit(work, 5000).result()

    def test_in_a_new_thread():
        thread = threading.Thread(target=work, args=[5000])
        thread.start()
        thread.join()

    @pytest.mark.pmu(threads=False)
    def test_other_threads_left_out(pool): pool.submit(work, 50_000).result()

    @pytest.mark.pmu("EVENT < 1G")
    def test_subprocess(): subprocess.run(["true"])

    @pytest.mark.pmu("EVENT < 1G")
    def test_multiprocessing():
        child = multiprocessing.get_context("fork").Process(target=work, args=[10])
        child.start()
        child.join()

    @pytest.fixture(scope="module")
    def processes():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(int)
            yield pool

    @pytest.mark.pmu("EVENT > 2000 * TURN", children=False)
    def test_fork_does_not_stop_the_count():
        if not (pid := os.fork()):
            os._exit(0)
        os.waitpid(pid, 0)
        work(2000)

    def test_in_a_warm_process(processes): processes.apply(work, [200_000])
"""


@pytest.fixture(scope="module", params=EXACT)
def run(request, tmp_path_factory):
    backend, project = request.param, Project(tmp_path_factory.mktemp("recording"))
    project.write("library.py", LIBRARY)
    project.write("conftest.py", CONFTEST)
    for name, source in {"endings": ENDINGS, "kinds": KINDS, "others": OTHERS, "repeats": REPEATS}.items():
        project.write(f"test_{name}.py", backend.source(source))
    plugins = ("-p", "asyncio", "-p", "anyio", "-o", "junit_family=xunit1")
    # Without a budget, a busy machine changes no number of repeats.
    options = ("--pmu-record=run.pmu", "--junitxml=junit.xml", "--pmu-max-time=1000", *backend.options)
    result = project.pytest(*plugins, *options).expect(1)
    measurements = project.measurements("run.pmu")
    return SimpleNamespace(
        backend=backend,
        project=project,
        result=result,
        cases=project.cases(),
        values=project.values("run.pmu", backend.event),
        measurements={each["test"].rpartition("::")[2]: each for each in measurements},
        events=Counter(project.read("events.txt").splitlines()),
    )


@pytest.mark.parametrize(
    "test", ["test_fixture", "test_parametrised[300]", "TestClass::test_method", "Unit::test_unittest"]
)
def test_the_body_alone_is_counted(run, test):
    assert run.values["test_plain"] > 300 * run.backend.turn
    assert run.values[test] == pytest.approx(run.values["test_plain"], rel=0.02)


def test_each_parameter_has_its_own_count(run):
    assert run.values["test_parametrised[600]"] > 1.8 * run.values["test_parametrised[300]"]


def test_the_measurement_costs_nothing(run):
    assert run.values["test_empty"] <= (0 if run.backend.name == "python" else 100)


@pytest.mark.parametrize("test", ["test_asyncio", "test_anyio", "AsyncUnit::test_async_unittest"])
def test_work_after_an_await_is_counted_and_fixtures_are_not(run, test):
    assert 9 < run.values[test] / run.values["test_plain"] < 18


@pytest.mark.parametrize(
    ("test", "outcome", "words"),
    [
        ("test_raises", "failure", "At index 1 diff: 2 != 3"),
        ("test_skips", "skipped", "not today"),
        ("test_xfails", "skipped", "known"),
        ("test_fails_after_a_region", "failure", "ValueError: after the region"),
        ("test_setup_error", "error", "in a fixture"),
        ("test_unittest_fails", "failure", "1 != 2"),
    ],
)
def test_other_endings_are_reported_as_usual_and_not_recorded(run, test, outcome, words):
    assert run.cases[test].outcome == outcome
    assert words in run.cases[test].message
    assert test not in run.measurements


def test_tracebacks_show_none_of_the_plugin(run):
    assert "pytest_pmu/" not in run.result.out


def test_collector_handlers_and_descriptors_are_as_before(run):
    assert [name for name, case in run.cases.items() if case.outcome == "error"] == ["test_setup_error"]


def test_output_warnings_and_properties_arrive_once(run):
    assert run.result.out.count("\nsaid by the body") == 1
    assert run.result.out.count("UserWarning: from the body") == 1
    assert run.cases["test_warns"].properties["mine"] == "<class 'object'>"


def test_xfail_covers_a_broken_bound(run):
    assert run.cases["test_xfail_covers_a_bound"].outcome == "skipped"


def test_the_first_run_stands_when_only_a_repeat_fails(run):
    assert run.cases["test_only_a_repeat_fails"].outcome == "passed"
    assert "rounds=1, warmup=0" in " ".join(run.measurements["test_only_a_repeat_fails"]["notes"])


def test_a_body_runs_as_often_as_asked(run):
    processes = 2  # for the counts, and for the native check
    assert run.events["once"] == processes
    assert run.events["five"] == run.events["fixture"] == 5 * processes
    assert (run.events["outside"], run.events["inside"]) == (processes, 3 * processes)
    assert len(run.measurements["test_five"]["readings"][0]["rounds"]) == 3


@pytest.mark.parametrize(
    "test",
    ["test_fresh_parameters[items0]", "test_identity[kept]", "test_method", "test_unittest", "test_five"],
)
def test_repeats_start_fresh(run, test):
    assert "repeat failed" not in " ".join(run.measurements[test]["notes"])
    assert len(run.measurements[test]["readings"][0]["rounds"]) >= 3


def test_only_the_id_of_a_parameter_is_stored(run):
    assert "test_large_parameter[huge]" in run.values
    assert (run.project.path / "run.pmu").stat().st_size < 500_000


def test_a_cache_is_flagged_unless_it_is_meant(run):
    assert {name for name, each in run.measurements.items() if each["cached"]} >= {"test_cached"}
    assert not run.measurements["test_cache_hit_is_meant"]["cached"]
    assert not run.measurements["test_plain"]["cached"]
    run.result.says("cached")


def test_a_bound_is_judged_on_the_first_run(run):
    assert run.cases["test_bound_sees_the_first_run"].outcome == "failure"


def test_regions_nest_and_replace_the_body(run):
    assert run.values["test_nested/outer"] / run.values["test_nested/inner"] == pytest.approx(1.5, rel=0.1)
    assert {"test_nested/again", "test_nested/again#2"} <= run.values.keys()
    assert "test_nested" not in run.values


def test_two_processes_never_hold_a_session_fixture_together(run):
    for test in ("test_unmarked_before", "test_marked_with_the_database", "test_unmarked_after"):
        assert run.cases[test].outcome == "passed"
    lives = [line for line in run.project.read("events.txt").splitlines() if line.startswith("exclusive")]
    assert lives == ["exclusive up", "exclusive down"] * (len(lives) // 2)


@pytest.mark.parametrize("test", ["test_in_a_warm_pool", "test_in_a_new_thread"])
def test_other_threads_are_counted(run, test):
    assert run.values[test] > 15 * run.values["test_plain"]


def test_other_threads_can_be_left_out(run):
    assert 0 < run.values["test_other_threads_left_out"] < run.values["test_in_a_warm_pool"] / 2


@pytest.mark.parametrize("test", ["test_subprocess", "test_multiprocessing"])
def test_a_process_is_never_free(run, test):
    if run.backend.name == "valgrind":
        assert run.values[test] > 100_000
    else:
        assert run.cases[test].outcome == "skipped"
        assert "started a process" in run.cases[test].message
        assert test not in run.values


def test_the_work_of_an_older_process_is_said_to_be_missing(run):
    assert "not counted" in " ".join(run.measurements["test_in_a_warm_process"]["notes"])


def test_a_forked_child_does_not_stop_the_count(run):
    assert run.cases["test_fork_does_not_stop_the_count"].outcome == "passed"


def test_everything_was_pinned_and_names_its_back_end(run):
    assert {each["backend"] for each in run.measurements.values()} == {run.backend.name}
    assert all("hash seed" not in each["unpinned"] for each in run.measurements.values())
    assert not list(run.project.path.glob("*.journal"))
