"""A PMU that miscounts, or whose counters others hold: on a stand-in kernel, and for real in the guest."""

import json
import sys
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from pytest_pmu import Counters
from pytest_pmu.backends import choice
from pytest_pmu.backends.perf import checks as perf_checks
from pytest_pmu.backends.perf import trust
from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.cli import main
from pytest_pmu.counters import known_work, probe
from pytest_pmu.counters.group import KernelGroup, pack_group
from pytest_pmu.events.catalog import EventCatalog
from tests.counters import stand_in
from tests.events import machines
from tests.support.needs import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

WRONG, BUSY = "PMU counts wrongly", "holds the CPU's counters"
FAULTS = {
    "too few": ({"miscounts": {"cpu": 0.99}}, WRONG),
    "twice": ({"miscounts": {"cpu": 2}}, WRONG),
    "pinned by others": ({"held": 4}, BUSY),
    "shared with others": ({"shared": True}, BUSY),
}
each_fault = pytest.mark.parametrize(("state", "cause"), FAULTS.values(), ids=FAULTS)
LOOP = """
    import pytest
    from pytest_pmu.counters.known_work import loop_of

    loop = loop_of(100_000)

    @pytest.mark.pmu("instructions < 1M")
    def test_it(): loop()
"""
WITHOUT_THE_PMU = """
    def test_faults(pmu_counters):
        with pmu_counters("page-faults"): pass
"""


@pytest.fixture
def boot(monkeypatch, tmp_path):
    def boot(machine=machines.zen4, **state):
        kernel = stand_in.Kernel(monkeypatch, machine(tmp_path))
        vars(kernel).update(state)
        return kernel

    return boot


def why_not(kernel, spec):
    return PerfBackend().why_not(kernel.catalog.parse(spec)[0].events[0])


class TestTheCheck:
    @each_fault
    @pytest.mark.parametrize("spec", ["instructions", "branches", "cycles", "rc0"])
    def test_no_hardware_event_is_taken(self, boot, state, cause, spec):
        kernel = boot(**state)
        assert cause in why_not(kernel, spec)
        assert why_not(kernel, "page-faults") is None

    @pytest.mark.parametrize("state", [{}, {"held": 3}, {"miscounts": {"cpu": 1.0002}}])
    @pytest.mark.parametrize("machine", [machines.zen4, machines.alderlake, machines.big_little])
    def test_a_sound_pmu_is(self, boot, machine, state):
        kernel = boot(machine, **state)
        assert [why_not(kernel, spec) for spec in ("instructions", "branches", "cycles")] == [None] * 3

    @pytest.mark.parametrize("core", ["cpu_core", "cpu_atom"])
    def test_each_kind_of_core_is_checked(self, boot, core):
        assert WRONG in why_not(boot(machines.alderlake, miscounts={core: 0.5}), "instructions")

    @pytest.mark.parametrize(("disturbed", "taken"), [(4, True), (5, False)])
    def test_a_few_disturbed_trials_are_allowed(self, boot, monkeypatch, disturbed, taken):
        kernel, surplus = boot(), [50_000] * disturbed

        def loop(turns):
            kernel.loop(turns + (surplus.pop() if turns > 1 and surplus else 0))

        monkeypatch.setattr(known_work, "loop_of", lambda turns: partial(loop, turns))
        assert (why_not(kernel, "instructions") is None) == taken

    def test_it_is_made_once(self, boot):
        kernel = boot()
        assert why_not(kernel, "instructions") is None
        kernel.shared, opened = True, len(kernel.opened)
        assert why_not(kernel, "instructions") is None
        assert len(kernel.opened) == opened

    def test_the_library_refuses_a_wrong_count_and_gives_an_estimate(self, boot):
        kernel = boot(miscounts={"cpu": 2}, shared=True)
        with Counters("instructions,cycles", threads=False) as counts:
            kernel.work(1_000_000)
        assert WRONG in counts.reading("instructions").reason
        assert counts.reading("cycles").estimated and counts["cycles"] == pytest.approx(1_000_000, rel=0.01)


class TestTheChoice:
    @pytest.mark.needs("valgrind")
    @each_fault
    def test_auto_takes_valgrind_and_says_why(self, boot, state, cause):
        groups = boot(**state).catalog.parse("instructions,cycles")
        assignment = choice.assign(groups, preferred={"instructions": "perf"})
        assert [name for name, _ in assignment.passes] == ["valgrind"]
        assert cause in assignment.notes[0].text and cause in assignment.uncounted[0].reason

    @pytest.mark.needs("valgrind")
    def test_a_baseline_from_valgrind_is_followed_once_the_pmu_is_free(self, boot):
        assignment = choice.assign(
            boot().catalog.parse("instructions"), preferred={"instructions": "valgrind"}
        )
        assert [name for name, _ in assignment.passes] == ["valgrind"]

    @each_fault
    def test_perf_by_name_is_an_error(self, boot, state, cause):
        groups = boot(**state).catalog.parse("cycles")
        assert cause in choice.assign(groups, choice="perf").faults[0]
        assert not choice.assign(groups).faults

    @pytest.mark.needs("valgrind")
    @each_fault
    def test_doctor_agrees(self, boot, monkeypatch, capsys, state, cause):
        boot(**state)
        only = [check for check in perf_checks.checks() if not check.name][:3]
        monkeypatch.setattr(perf_checks, "checks", lambda: only)
        valgrind = choice.backend_named("valgrind")
        monkeypatch.setattr(valgrind, "checks", partial(list, valgrind.checks()[:1]))
        assert main(["doctor", "--format", "json"]) == (2 if cause == WRONG else 0)
        report = json.loads(capsys.readouterr().out)
        assert report["default_backend"] == "valgrind"
        assert report["checks"][0]["status"] == ("wrong" if cause == WRONG else "unavailable")
        assert cause in report["checks"][0]["detail"]

    @pytest.mark.parametrize("fault", ["twice", "shared with others"])
    @pytest.mark.parametrize("options", [[], ["--pmu-backend=perf"]], ids=["no valgrind", "perf by name"])
    def test_with_nothing_to_go_to_the_test_fails(self, project, fault, options):
        state, cause = FAULTS[fault]
        stand_in.install(project, **state)
        project.env["PATH"] = str(project.path)
        project.write("test_it.py", LOOP + WITHOUT_THE_PMU)
        result = project.pytest(*options).expect(1, failed=1, passed=1).says(cause, "--pmu-backend=valgrind")
        assert ("valgrind is not installed" in result.out) == (not options)


@contextmanager
def a_profiler(*, pinned):
    """Takes every counter, on every CPU. The guest has one."""
    (event,) = EventCatalog().parse("instructions")[0].events
    ((_, attr),) = probe.access(event).opened
    with ExitStack() as stack:
        for _ in range(8):
            group = KernelGroup(pack_group([attr], pinned=int(pinned)), -1, 0)
            stack.enter_context(closing(group)).enable()
        yield


@pytest.mark.needs("guest")
@pytest.mark.parametrize("pinned", [True, False], ids=["pinned", "taking turns"])
def test_a_real_profiler_is_noticed(project, pinned):
    project.write("test_it.py", LOOP)
    which = "from pytest_pmu.backends.choice import assign; from pytest_pmu.events.catalog import *; "
    which += "print(assign(EventCatalog().parse('instructions')).passes[0][0])"
    with a_profiler(pinned=pinned):
        project.pytest("--pmu-backend=perf").expect(1, failed=1).says(BUSY)
        assert [project.run(sys.executable, "-c", which).out for _ in range(3)] == ["valgrind\n"] * 3
    assert project.run(sys.executable, "-c", which).out == "perf\n"


@pytest.mark.needs("pmu")
def test_a_sound_pmu_always_passes_on_a_busy_machine(project, monkeypatch):
    (event,) = EventCatalog().parse("instructions")[0].events
    with project.start("sh", "-c", "while :; do :; done") as load:
        try:
            for _ in range(20):
                monkeypatch.setattr(probe, "_known", {})
                monkeypatch.setattr(trust, "_known", {})
                assert PerfBackend().why_not(event) is None
        finally:
            load.kill()


MIDWAY = """
    import pytest
    from pytest_pmu.counters.known_work import loop_of
    from tests.backends.perf.test_trust import a_profiler

    loop = loop_of(1_000_000)

    @pytest.mark.pmu("instructions < 1")
    def test_it():
        loop()
        with a_profiler(pinned=True):
            loop()
"""


@pytest.mark.needs("guest")
def test_a_real_profiler_that_starts_midway_leaves_no_estimate(project):
    project.env["PYTHONPATH"] = str(ROOT)
    project.write("test_it.py", MIDWAY)
    project.pytest().expect(0, skipped=1).says("cannot be judged", "had a counter for only")
