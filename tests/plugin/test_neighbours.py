"""Beside the real plugins, all loaded at once. Each run holds every case, since a run is what takes time."""

import importlib.util
import json
from types import SimpleNamespace

import pytest

from tests.support.needs import why_missing
from tests.support.project import Project

PLUGINS = {
    "xdist": "xdist",
    "pytest_cov": "pytest_cov",
    "asyncio": "pytest_asyncio",
    "anyio": "anyio",
    "randomly": "pytest_randomly",
    "rerunfailures": "pytest_rerunfailures",
    "timeout": "pytest_timeout",
}
if not hasattr(pytest, "Subtests"):  # part of pytest since 9.0
    PLUGINS["subtests"] = "pytest_subtests"

# The event, what it needs, and a count that lies between those of work(1) and work(10).
BACKENDS = {
    "python": ("bytecodes", None, 30_000),
    "perf": ("page-faults", "perf_event", 3_000),
    "valgrind": ("instructions", "valgrind", 2_000_000),
}
SPREAD = ("-n2", "--cov=library", "--cov-report=json")
RECORD = ("--pmu-record=session.pmu",)
RUNS = {"plain": (), "recording-spread": RECORD + SPREAD, "plain-spread": SPREAD, "recording": RECORD}

LIBRARY = """
    import mmap

    def work(units):
        "It costs bytecodes, instructions and page faults alike."
        with mmap.mmap(-1, units * 1000 * mmap.PAGESIZE) as memory:
            for offset in range(0, len(memory), mmap.PAGESIZE):
                memory[offset] = 1

    def only_in_a_measured_test():
        return 1

    def never_called():
        return 2
"""

CONFTEST = """
    import json

    class Log:
        def pytest_runtest_logreport(self, report):
            if report.when == "call" or not report.passed:
                name = report.nodeid.split("::")[-1] + ("/sub" if hasattr(report, "context") else "")
                with open("reports.jsonl", "a") as file:
                    print(json.dumps([name, report.outcome, report.longreprtext]), file=file)

    def pytest_configure(config):
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Log())
"""

SUITE = """
    import asyncio, os, random, time, unittest
    import anyio, pytest, pytest_asyncio
    from library import only_in_a_measured_test, work

    pytestmark = pytest.mark.pmu("EVENT < LIMIT")

    def first_time(name):
        return not os.path.exists(name) and not os.mkdir(name)

    def test_reference():
        work(only_in_a_measured_test())

    def test_broken_bound():
        work(10)

    @pytest_asyncio.fixture
    async def asyncio_loop():
        work(3)
        yield asyncio.get_running_loop()
        work(3)

    @pytest.mark.asyncio
    async def test_asyncio(asyncio_loop):
        await asyncio.sleep(0)
        assert asyncio.get_running_loop() is asyncio_loop
        work(1)

    @pytest.mark.asyncio(loop_scope="module")
    async def test_asyncio_region(pmu):
        work(3)
        with pmu.measure():
            await asyncio.sleep(0)
            work(1)

    @pytest.mark.asyncio
    async def test_asyncio_broken_bound():
        await asyncio.sleep(0)
        work(10)

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    @pytest.fixture
    async def anyio_resource():
        work(3)
        yield "ready"

    @pytest.mark.anyio
    async def test_anyio(anyio_resource):
        await anyio.sleep(0)
        assert anyio_resource == "ready"
        work(1)

    @pytest.mark.anyio
    async def test_anyio_broken_bound():
        await anyio.sleep(0)
        work(10)

    draws = set()

    @pytest.mark.pmu(rounds=3, warmup=0)
    def test_randomly_reseeds_each_run(request):
        draws.add(random.random())
        assert request.config.getoption("randomly_seed") == 1234 and len(draws) == 1
        work(1)

    @pytest.mark.flaky(reruns=1)
    def test_rerun_after_a_broken_bound():
        work(10 if first_time("bound") else 1)

    @pytest.mark.flaky(reruns=1, only_rerun="ConnectionError")
    def test_rerun_after_an_exception():
        if first_time("exception"):
            raise ConnectionError
        work(1)

    @pytest.mark.flaky(reruns=1)
    def test_rerun_in_vain():
        work(10)

    @pytest.mark.flaky(reruns=1, rerun_except="KeyError")
    def test_no_rerun_of_this_error():
        if first_time("error"):
            raise KeyError

    @pytest.mark.flaky(reruns=1, condition=False)
    def test_no_rerun_here():
        assert not first_time("condition")

    @pytest.mark.timeout(60)
    def test_timeout_not_reached():
        work(1)

    @pytest.mark.timeout(0.02, func_only=True)
    def test_timeout_reached():
        time.sleep(100)

    def test_subtests(subtests):
        work(1)
        with subtests.test("one"):
            pass

    def test_subtests_as_regions(subtests, pmu):
        for name in "ab":
            with subtests.test(name), pmu.measure(name):
                work(1)

    def test_subtest_fails(subtests, pmu):
        with subtests.test("bad"), pmu.measure():
            assert 1 == 2

    class TestCase(unittest.TestCase):
        def test_unittest_subtest_fails(self):
            with self.subTest("bad"):
                self.assertEqual(1, 2)
"""


@pytest.fixture(
    scope="module",
    # What the last two runs add does not depend on the back end.
    params=[
        pytest.param((name, mode), marks=[pytest.mark.slow] * (name == "valgrind" or mode != "plain"))
        for name in BACKENDS
        for mode in list(RUNS)[: None if name == "python" else 2]
    ],
    ids="-".join,
)
def run(request, tmp_path_factory):
    backend, mode = request.param
    event, need, limit = BACKENDS[backend]
    if missing := [module for module in PLUGINS.values() if not importlib.util.find_spec(module)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if reason := need and why_missing(need):
        pytest.skip(reason)
    project = Project(tmp_path_factory.mktemp("neighbours"))
    project.write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    project.write("library.py", LIBRARY)
    project.write("conftest.py", CONFTEST)
    project.write("test_it.py", SUITE.replace("EVENT", event).replace("LIMIT", str(limit)))
    options = [word for name in PLUGINS for word in ("-p", name)]
    options += ["-v", "-p", "no:cacheprovider", "--randomly-seed=1234", f"--pmu-backend={backend}"]
    result = project.pytest(*options, "--pmu-report=report.json", "--pmu-max-time=1", *RUNS[mode]).expect(1)

    outcomes, messages = {}, {}
    for name, outcome, message in map(json.loads, project.read("reports.jsonl").splitlines()):
        outcomes.setdefault(name, []).append(outcome)
        messages[name] = message
    measurements = json.loads(project.read("report.json"))["measurements"]
    counts = {(m["test"].split("::")[-1], m["region"]): m["values"][event] for m in measurements}
    assert len(counts) == len(measurements)
    assert {m["backend"] for m in measurements} == {backend}
    if "recording" in mode:
        assert len(project.measurements("session.pmu")) == len(measurements)
    return SimpleNamespace(
        project=project, result=result, mode=mode, outcomes=outcomes, messages=messages, counts=counts
    )


def one_unit(run):
    return pytest.approx(run.counts["test_reference", None], rel=0.3)


def test_asyncio_and_anyio_count_the_work_after_an_await_and_not_their_fixtures(run):
    for test, region in (("test_asyncio", None), ("test_asyncio_region", "region"), ("test_anyio", None)):
        assert run.outcomes[test] == ["passed"], run.result.out
        assert run.counts[test, region] == one_unit(run)


def test_a_broken_bound_fails_once(run):
    for test in ("test_broken_bound", "test_asyncio_broken_bound", "test_anyio_broken_bound"):
        assert run.outcomes[test] == ["failed"]
        assert " < " in run.messages[test]


def test_randomly_keeps_its_seed_in_every_repeat(run):
    assert run.outcomes["test_randomly_reseeds_each_run"] == ["passed"], run.result.out
    assert "a repeat failed" not in run.result.out


def test_a_rerun_is_measured_afresh_and_is_the_one_kept(run):
    for test in ("test_rerun_after_a_broken_bound", "test_rerun_after_an_exception"):
        # A recording has ended before pytest reports, so only the last attempt is seen.
        assert run.outcomes[test] == (["passed"] if "recording" in run.mode else ["rerun", "passed"])
        assert run.counts[test, None] == one_unit(run)
    assert run.outcomes["test_rerun_in_vain"] == ["rerun", "failed"]


def test_what_the_user_wants_no_rerun_for_gets_none(run):
    for test in ("test_no_rerun_of_this_error", "test_no_rerun_here"):
        assert run.outcomes[test][-1] == "failed"


def test_a_timeout_ends_a_hung_test_and_spares_the_others(run):
    assert run.outcomes["test_timeout_not_reached"] == ["passed"]
    assert run.counts["test_timeout_not_reached", None] == one_unit(run)
    assert run.outcomes["test_timeout_reached"] == ["failed"]
    assert "Timeout" in run.messages["test_timeout_reached"]
    assert ("test_timeout_reached", None) not in run.counts


def test_subtests_are_reported_once_each_and_can_be_regions(run):
    assert run.outcomes["test_subtests_as_regions/sub"] == ["passed", "passed"]
    assert run.outcomes["test_subtests_as_regions"] == ["passed"]
    assert run.counts["test_subtests_as_regions", "a"] == one_unit(run)
    assert run.counts["test_subtests_as_regions", "b"] == one_unit(run)
    assert run.outcomes["test_subtests/sub"] == ["passed"]
    assert run.counts["test_subtests", None] >= run.counts["test_reference", None] * 0.9


def test_a_failed_subtest_is_reported_and_nothing_of_its_test_is_kept(run):
    for test in ("test_subtest_fails", "test_unittest_subtest_fails"):
        assert run.outcomes[f"{test}/sub"] == ["failed"]
        assert test not in {name for name, _ in run.counts}


def test_coverage_sees_the_measured_lines_in_every_worker(run):
    if "spread" not in run.mode:
        assert not list(run.project.path.glob(".coverage*"))
        return
    covered = json.loads(run.project.read("coverage.json"))["files"]["library.py"]
    assert covered["missing_lines"] == [LIBRARY.splitlines().index("        return 2") + 1]
