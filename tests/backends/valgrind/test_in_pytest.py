"""What only valgrind does: allocations, commands, growth, and slowness that trips nothing."""

import pytest

from tests.support.backends import LIBRARY
from tests.support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.needs("valgrind", "cc", "perf_event")]

TESTS = """
    import os, random, subprocess, time, pytest
    from library import note, work
    from pytest_pmu.counters.known_work import touch_fresh_pages

    def simulated(): return "vgpreload" in open("/proc/self/maps").read()

    def test_unmarked_runs_natively(): assert not simulated()

    @pytest.mark.pmu("500 <= allocations < 540")
    def test_allocations(): [object() for _ in [0] * 500]

    @pytest.mark.pmu("branches > 1000", "L1-dcache-loads > 1000", "branch-misses < branches")
    def test_branches_and_caches(): work(1000)

    @pytest.mark.pmu("instructions > 1k", "300 <= page-faults < 400")
    def test_faults_are_counted_natively():
        touch_fresh_pages(300)

    @pytest.mark.pmu("IPC > 0", backend="valgrind")
    def test_no_cycles(): pass

    def test_counters_never_run_simulated(pmu_counters):
        with pmu_counters("page-faults"): assert not simulated()

    def loop(turns): return f"i=0; while [ $i -lt {turns} ]; do i=$((i+1)); done"

    def test_command(pmu):
        script = "cat; echo oops >&2; exit 3"
        done = pmu.command(["sh", "-c", script], input="text", text=True, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr, done.args[0]) == (3, "text", "oops\\n", "sh")
        with pytest.raises(FileNotFoundError): pmu.command(["no-such-program"])
        with pytest.raises(subprocess.CalledProcessError): pmu.command(["false"], check=True)

    def test_command_work(pmu):
        pmu.command(loop(0), shell=True, name="none")
        pmu.command(loop(300), shell=True, name="once")
        pmu.command(f"{loop(300)}; ({loop(300)}); true", shell=True, name="and in a fork")
        pmu.command(f"sh -c '{loop(300)}'; true", shell=True, name="in a child")
        pmu.command(f"{loop(600)}; exec sh -c '/bin/true; true'", shell=True, name="before an exec")

    @pytest.mark.pmu("instructions < 1G")
    def test_command_killed(pmu):
        pmu.command(["sh", "-c", "sh -c 'kill -KILL $PPID'; sleep 5"])

    @pytest.mark.pmu("instructions > 2M")
    def test_region_with_a_process(): subprocess.run(loop(300), shell=True)

    def shuffled(size): return random.Random(0).sample(range(size), size)
    def duplicates(items): return [item for item in items if items.count(item) > 1]

    def test_sorted(pmu):
        counts = pmu.scaling(sorted, setup=shuffled, sizes=[100, 400, 1600], at_most="n log n")
        assert list(counts) == [100, 400, 1600]

    def test_quadratic(pmu): pmu.scaling(duplicates, setup=shuffled, sizes=[25, 50, 100], at_most="n log n")

    @pytest.mark.timeout(1)
    @pytest.mark.pmu
    def test_slower_than_its_timeout_only_when_simulated():
        deadline = time.process_time() + 1.5
        while time.process_time() < deadline: work(1000)
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("simulation"))
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-backend=valgrind", "-p", "timeout", "--junitxml=junit.xml").expect(1)
    return project.cases()


@pytest.mark.parametrize(
    "test",
    [
        "test_unmarked_runs_natively",
        "test_allocations",
        "test_branches_and_caches",
        "test_faults_are_counted_natively",
        "test_counters_never_run_simulated",
        "test_command",
        "test_region_with_a_process",
        "test_sorted",
        "test_slower_than_its_timeout_only_when_simulated",
    ],
)
def test_passes(cases, test):
    assert cases[test].outcome == "passed", cases[test].message


def test_nothing_stands_in_for_cycles(cases):
    assert cases["test_no_cycles"].outcome == "skipped"
    assert "cycles" in cases["test_no_cycles"].message


def test_a_command_is_counted_with_its_forks_and_children_once_each(cases):
    properties = cases["test_command_work"].properties
    none, once, forked, child = (
        int(properties[f"pmu.{name}.instructions"])
        for name in ("none", "once", "and in a fork", "in a child")
    )
    assert once > 5 * none > 500_000
    assert int(properties["pmu.before an exec.instructions"]) > once
    # Where the shell's strings lie moves these by several percent; a loop lost or counted twice, by half.
    assert forked - none == pytest.approx(2 * (once - none), rel=0.2)
    assert child - none == pytest.approx(once, rel=0.2)


def test_a_killed_command_is_not_counted(cases):
    assert cases["test_command_killed"].outcome == "skipped"
    assert "was killed" in cases["test_command_killed"].message


def test_quadratic_growth_fails(cases):
    assert cases["test_quadratic"].outcome == "failure"
    assert "duplicates grows faster than n log n" in cases["test_quadratic"].message
