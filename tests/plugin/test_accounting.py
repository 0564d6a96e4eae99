"""A run is never green without having compared, and never red on the same code."""

import json
import os
import sys

import pytest

from tests.support.backends import LIBRARY
from tests.support.comparing import causes, compare, verdicts

TESTS = """
    import os, signal, pytest
    from library import work
    pytestmark = pytest.mark.pmu
    BRANCH = "BRANCH" in os.environ

    def test_steady(): work(100)
"""


@pytest.fixture
def project(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python\npythonpath = .")
    project.write("library.py", LIBRARY)
    return project


def record(project, more="", *options):
    project.write("test_it.py", TESTS + more)
    project.pytest("--pmu-record=base.pmu", *options).expect(0)
    project.env["BRANCH"] = "1"


@pytest.mark.parametrize("parallel", [(), ("-p", "xdist", "-n", "2")], ids=["serial", "xdist"])
@pytest.mark.slow
def test_a_test_that_does_not_end_well_is_red_everywhere_with_its_cause(project, parallel):
    record(
        project,
        """
    @pytest.fixture
    def before(): assert not BRANCH, "in setup"
    @pytest.fixture
    def after():
        yield
        assert not BRANCH, "in teardown"

    def test_raises(): assert not BRANCH, "in the body"
    def test_crashes(): BRANCH and os.kill(os.getpid(), signal.SIGSEGV)
    def test_exits(): BRANCH and os._exit(0)
    def test_setup(before): pass
    def test_teardown(after): pass
    @pytest.mark.pmu("bytecodes < 500", tolerance="1000000%")
    def test_bound(): work(BRANCH * 1000)
    """,
    )
    found = causes(compare(project, *parallel, red=True))
    expected = {"raises": "in the body", "crashes": "SIGSEGV", "exits": "status 0", "setup": "in setup"}
    expected |= {"teardown": "in teardown", "bound": "bytecodes"}
    assert found.keys() == {f"test_{name}" for name in expected}
    assert all(words in found[f"test_{name}"] for name, words in expected.items())


@pytest.mark.slow
def test_a_file_that_cannot_be_imported_is_not_a_removed_one(project):
    project.write("test_other.py", TESTS + "\n    assert not BRANCH, 'on import'")
    record(project)
    report = compare(project, "--continue-on-collection-errors", red=True)
    assert "on import" in causes(report)["test_steady"] and report["tests"]["removed"] == 0


@pytest.mark.slow
def test_a_run_that_stops_at_a_failure_has_still_compared_every_test(project):
    record(project, "\n    def test_slower(): work(100 + BRANCH * 100)\n    def test_unreported(): pass")
    report = compare(project, "-x", red=True)
    assert verdicts(report)["test_unreported"] == "unchanged" and not causes(report)
    assert "test_unreported" not in project.cases()


@pytest.mark.slow
def test_an_unmeasured_failure_is_in_the_answer_too(project):
    project.write("test_plain.py", "import os\ndef test_plain(): assert 'BRANCH' not in os.environ")
    record(project)
    assert "test_plain" in compare(project, red=True)["objections"][0]


@pytest.mark.parametrize("strictness", ["", ", strict=False"])
@pytest.mark.slow
def test_xfail_does_not_excuse_a_regression(project, strictness):
    record(
        project,
        f"\n    @pytest.mark.xfail(reason='flaky'{strictness})\n    def test_it(): work(100 + BRANCH * 200)",
    )
    assert verdicts(compare(project, red=True))["test_it"] == "regressed"
    assert project.cases()["test_it"].outcome == "failure"


@pytest.mark.parametrize(
    ("selection", "deselected", "removed"),
    [
        (("-k", "test_it and steady"), 4, 3),
        (("test_it.py",), 1, 3),
        (("test_it.py::test_steady",), 5, 2),
        (("--deselect=test_other.py", "-p", "xdist", "-n", "2"), 1, 3),
    ],
)
@pytest.mark.slow
def test_deselected_tests_are_counted_and_only_removed_ones_are_missing(
    project, selection, deselected, removed
):
    project.write("test_other.py", TESTS)
    gone = project.write("test_gone.py", TESTS)
    record(
        project,
        """
    @pytest.mark.parametrize("n", [1] if BRANCH else [1, 2])
    def test_each(n): pass
    class TestClass:
        def test_method(self): pass
        def test_second(self): pass
        if not BRANCH:
            def test_gone(self): pass
    """,
    )
    gone.unlink()
    report = compare(project, "--pmu-strict", "--pmu-accept=test_ not-compared", *selection, red=False)
    assert (report["tests"]["deselected"], report["tests"]["removed"]) == (deselected, removed)
    assert [row["verdict"] for row in report["rows"]].count("missing") == removed


@pytest.mark.needs("valgrind")
@pytest.mark.slow
def test_another_figure_than_the_baselines_is_not_comparable(project):
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    project.write("test_named.py", TESTS.replace("mark.pmu", "mark.pmu(events='bytecodes')"))
    record(project, "", "--pmu-backend=python")
    (uncompared,) = compare(project, red=True)["not_compared"]
    assert uncompared["test"] == "test_it.py::test_steady" and "instructions" in uncompared["cause"]


@pytest.mark.needs("valgrind")
@pytest.mark.parametrize("option", ["--pmu-record=base.pmu", "--pmu-record"])
@pytest.mark.slow
def test_recording_does_not_give_up_a_figure_that_cannot_be_counted_here(project, option):
    project.write(
        "test_it.py",
        TESTS + "\n    @pytest.mark.pmu(events='allocations', backend='valgrind')\n    def test_it(): pass",
    )
    project.pytest(option).expect(0, passed=2)
    project.env["PATH"] = os.path.dirname(sys.executable) + "/absent"
    project.pytest(option).expect(1).says("would stop gating allocations", "valgrind is not installed")
    project.pytest(option.replace("record", "compare")).expect(1, passed=1, failed=1)


@pytest.mark.parametrize("option", ["--pmu-record=base.pmu", "--pmu-record"])
@pytest.mark.slow
def test_recording_says_when_a_figure_is_no_longer_asked_for(project, option):
    project.write("test_it.py", TESTS)
    project.pytest(option, "--pmu-events=bytecodes,python-calls").expect(0)
    project.pytest(option).expect(0).says("no longer gates 1", "python-calls of test_it.py::test_steady")


@pytest.mark.slow
def test_files_of_one_name_keep_their_own_ids_without_any_project_file(project):
    (project.path / "pytest.ini").unlink()
    project.env["PYTHONPATH"] = str(project.path)
    options = ("--pmu-backend=python", "--import-mode=importlib")
    record(project, "", *options)
    project.write("sub/test_it.py", TESTS.replace("100", "900"))
    rows = compare(project, *options, red=False)["rows"]
    expected = {"test_it.py::test_steady": "unchanged", "sub/test_it.py::test_steady": "new"}
    assert {row["test"]: row["verdict"] for row in rows} == expected


@pytest.mark.slow
def test_a_storage_that_cannot_be_written_costs_only_the_saved_session(project):
    record(project)
    options = ("--pmu-compare=base.pmu", "--pmu-report=r.json", "-o", "pmu_storage=library.py/sessions")
    project.pytest(*options).expect(0).says("Gate passed", "warning: this run's session was not saved")
    project.env["EXTRA"] = "1"
    project.pytest(*options, "-p", "xdist", "-n", "1").expect(1, failed=1).says("Gate failed", "rose")
    assert json.loads(project.read("r.json"))["outcome"] == "failed"
    project.pytest(*options, "--pmu-record").expect(1).says("cannot keep sessions")


def test_ctrl_c_in_the_save_ends_without_a_traceback(project):
    record(project)
    before = (project.path / "base.pmu").read_bytes()
    project.write("conftest.py", "import os, signal\nos.fsync = lambda _: signal.raise_signal(signal.SIGINT)")
    result = project.pytest("--pmu-record=base.pmu").expect(1).says("Interrupted while writing")
    assert "Traceback" not in result.out and (project.path / "base.pmu").read_bytes() == before


LAZY = """
    def test_imports():
        import heavy
        work(50 + BRANCH * 150)

    table = []
    def test_builds():
        table or table.append(work(100_000))
        work(50 + BRANCH * 150)

    def test_callable(pmu):
        pmu(lambda: (__import__("also_heavy"), work(50 + BRANCH * 150)))
"""


@pytest.mark.slow
def test_a_first_run_that_overruns_the_budget_is_not_the_figure(project):
    for name in ("heavy", "also_heavy"):
        project.write(f"{name}.py", "import library; library.work(100_000)")
    record(project, LAZY, "--pmu-max-time=0.05")
    assert all(value < 1000 for value in project.values("base.pmu", "bytecodes").values())
    cached = {each["test"].rpartition("::")[2] for each in project.measurements("base.pmu") if each["cached"]}
    assert cached == {"test_builds"}  # imports are not an erased workload
    found = verdicts(compare(project, "--pmu-max-time=0.05", red=True))
    assert [found[f"test_{name}"] for name in ("imports", "builds", "callable")] == ["regressed"] * 3


@pytest.mark.slow
def test_a_test_that_failed_in_the_baseline_is_not_new(project):
    project.write("test_it.py", TESTS + "\n    def test_mended(): assert BRANCH")
    project.pytest("--pmu-record=base.pmu").expect(1)
    project.env["BRANCH"] = "1"
    assert list(causes(compare(project, red=False))) == ["test_mended"]
    compare(project, "--pmu-strict", red=True)


def test_xfail_does_not_excuse_a_crash(project):
    record(project, "\n    @pytest.mark.xfail\n    def test_it(): BRANCH and os._exit(4)")
    assert "status 4" in causes(compare(project, red=True))["test_it"]


def test_a_crash_of_an_xdist_worker_is_red_and_loses_no_comparison(project):
    project.write("test_a.py", "import os\ndef test_plain(): 'BRANCH' in os.environ and os._exit(4)")
    record(project)
    report = compare(project, "-p", "xdist", "-n1", "--max-worker-restart=0", red=True)
    assert verdicts(report) == {"test_steady": "unchanged"} and "test_plain" in report["objections"][0]


def test_a_recording_tells_diff_of_a_module_that_skips(project):
    project.write("test_module.py", TESTS + "\n    if BRANCH: pytest.importorskip('absent')")
    record(project)
    project.pytest("--pmu-record=new.pmu").expect(0)
    project.command("diff", "base.pmu", "new.pmu", "--strict").expect(1).says("not compared: test_module.py")


@pytest.mark.slow
def test_last_failed_deselects(project):
    project.write("test_other.py", TESTS)
    record(project, "\n    def test_it(): assert 'BREAK' not in os.environ")
    project.run("env", "BREAK=1", *project.pytest_argv()).expect(1)
    assert compare(project, "--lf", red=False)["tests"]["deselected"] == 2


def test_a_doctest_is_repeated(project):
    project.write("documented.py", 'from library import work\ndef f():\n  ">>> _ = work(10)"')
    project.write("conftest.py", "def pytest_itemcollected(item): item.add_marker('pmu')")
    project.pytest("--doctest-modules", "documented.py", "--pmu-record=base.pmu").expect(0, passed=1)
    assert "repeat-failed" not in project.measurements("base.pmu")[0]["note_codes"]


def test_a_report_that_could_not_be_written_is_refused_before_any_test(project):
    record(project)
    project.pytest("--pmu-compare=base.pmu", "--pmu-report=library.py/r.json").expect(4).says("cannot write")


@pytest.mark.slow
def test_one_round_that_undercounts_hides_no_regression(project):
    record(
        project,
        """
    runs = []
    def test_it():
        runs.append(0)
        work((1000 + BRANCH * 100) // (1 + (BRANCH & (len(runs) == 4))))
    """,
    )
    row = compare(project, red=True)["rows"][0]
    assert (row["verdict"], row["change"]) == ("regressed", pytest.approx(0.1, abs=0.01))
