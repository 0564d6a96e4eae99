import json
import sys
from functools import partial

import pytest

from pytest_pmu.backends.perf import checks as perf_checks
from pytest_pmu.cli import doctor, main
from tests.counters.stand_in import Kernel
from tests.events import machines
from tests.guest.privileges import paranoid, unprivileged


def checks(project, **options):
    report = json.loads(project.command("doctor", "--format", "json", **options).expect(0).out)
    return report["default_backend"], {
        (check["backend"], check["event"]): check for check in report["checks"]
    }


def without_valgrind(project):
    project.env["PATH"] = str(project.path)
    return project


@pytest.mark.slow
@pytest.mark.needs("perf_event", "valgrind", "allocator")
def test_each_back_end_is_checked_against_known_work(project):
    default, found = checks(project)
    assert default in ("perf", "valgrind")
    for key, expected in {
        ("perf", "page-faults"): 1000,
        ("valgrind", "instructions"): 1_000_000,
        ("valgrind", "allocator"): 1_000_000,
        ("python", "python-calls"): 100,
    }.items():
        assert (found[key]["status"], found[key]["expected"]) == ("ok", expected)
        assert found[key]["counted"] == pytest.approx(expected, rel=0.01)
    assert found["python", "bytecodes"]["status"] == "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_what_is_missing_comes_with_its_remedy(project):
    without_valgrind(project).command("doctor").expect(0).says("valgrind is not installed. Install it")


@pytest.mark.needs("perf_event")
def test_a_counter_that_disagrees_with_the_work_is_called_wrong(monkeypatch, capsys):
    touch = perf_checks.touch_fresh_pages
    monkeypatch.setattr(perf_checks, "touch_fresh_pages", lambda pages: touch(pages // 2 + 1))
    only = [check for check in perf_checks.checks() if check.event == "page-faults"]
    monkeypatch.setattr(perf_checks, "checks", lambda: only)
    monkeypatch.setattr(doctor, "CHOICES", ("auto", "perf"))
    assert main(["doctor", "--format", "json"]) == 2
    (check,) = json.loads(capsys.readouterr().out)["checks"]
    assert list(check) == ["backend", "event", "status", "detail", "expected", "counted"]
    assert (check["status"], check["expected"], check["counted"]) == ("wrong", 1000, 500)


class Zen(Kernel):
    """Its event for speculated locks counts only while `speculates`."""

    speculates = False

    def read(self, fd, size):
        if self.speculates and self._groups[fd].members[0]["config"] == 0x825:
            self.work(1)
        return super().read(fd, size)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("cpu", "speculates", "statuses"),
    [
        ("AuthenticAMD-25-1-1", True, ["noisy"]),
        ("AuthenticAMD-23-31-0", False, ["ok"]),
        ("AuthenticAMD-21-2-0", True, []),
        ("GenuineIntel-6-97-2", True, []),
    ],
)
def test_lock_speculation_is_looked_for_on_zen(monkeypatch, tmp_path, capsys, cpu, speculates, statuses):
    monkeypatch.setenv("PERF_CPUID", cpu)
    Zen(monkeypatch, machines.zen4(tmp_path)).speculates = speculates
    only = [check for check in perf_checks.checks() if check.name == "lock speculation"]
    monkeypatch.setattr(perf_checks, "checks", lambda: only)
    monkeypatch.setattr(doctor, "CHOICES", ("auto", "perf"))
    monkeypatch.setattr(doctor, "EventCatalog", partial(doctor.EventCatalog, sysfs=tmp_path))
    assert main(["doctor", "--format", "json"]) == 0
    assert [check["status"] for check in json.loads(capsys.readouterr().out)["checks"]] == statuses


@pytest.mark.needs("guest")
def test_on_a_pmu_the_sources_of_noise_are_checked(monkeypatch, capsys):
    only = [check for check in perf_checks.checks() if check.name]
    monkeypatch.setattr(perf_checks, "checks", lambda: only)
    monkeypatch.setattr(doctor, "CHOICES", ("auto", "perf"))
    assert main(["doctor", "--format", "json"]) == 0
    statuses = {check["event"]: check["status"] for check in json.loads(capsys.readouterr().out)["checks"]}
    assert [statuses[name] for name in ("interrupts", "allocator", "allocator's cost")] == ["ok"] * 3


@pytest.mark.needs("guest")
def test_on_a_pmu_without_privileges(project):
    default, found = checks(without_valgrind(project), **unprivileged(project))
    assert default == "perf"
    assert found["perf", "instructions"]["counted"] == 1_000_000
    assert "Install a C compiler" in found["perf", "allocator"]["detail"]
    assert [found["perf", name]["status"] for name in ("cycles", "context-switches", "calls(strlen)")] == [
        "opens",
        "ok",
        "ok",
    ]


@pytest.mark.needs("guest")
def test_at_paranoid_3_the_remedy_is_given(project):
    with paranoid(3):
        result = without_valgrind(project).command("doctor", **unprivileged(project))
    result.expect(0).says("perf_event_paranoid is 3", "sudo sysctl kernel.perf_event_paranoid=2")
    assert "no PMU" not in result.out
