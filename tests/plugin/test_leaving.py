"""A test that the baseline gates leaves the gate only if someone says that it may."""

import re
import shlex

import pytest

from tests.sessions.builders import command
from tests.support.backends import LIBRARY
from tests.support.comparing import causes, compare, verdicts
from tests.support.project import Project

HEAD = """
    import os, pytest
    from library import work
    BRANCH = os.path.exists("branch")
    pmu = pytest.mark.pmu
"""
TESTS = """
    @pmu
    def test_steady(): work(100)

    @pmu
    @pytest.mark.skip(reason="on both sides")
    def test_never_runs(): pass

    @pmu
    def test_skips(): BRANCH and pytest.skip("not today")

    @pmu
    def test_xfails(): BRANCH and pytest.xfail("known")

    @pmu
    @pytest.mark.skipif(BRANCH, reason="by a mark")
    def test_marked_to_skip(): pass

    def test_swaps_regions(pmu):
        for name in ["two", "three"] if BRANCH else ["one"]:
            with pmu.measure(name): work(10)

    @pmu(events="bytecodes" if BRANCH else "bytecodes,python-calls")
    def test_loses_a_figure(): work(10)

    runs = []
    @pmu
    def test_cannot_repeat():
        runs.append(work(9000 * (not runs)))
        assert not (BRANCH and runs[1:])

    if BRANCH:
        def test_unmarked(): pass
        def test_loses_its_fixture(): pass
        @pmu
        def test_new_name(): pass
        @pmu
        @pytest.mark.parametrize("n", [1])
        def test_gains_a_parameter(n): pass
    else:
        @pmu
        def test_unmarked(): pass
        def test_loses_its_fixture(pmu): pmu(work, 10)
        @pmu
        def test_deleted(): pass
        @pmu
        def test_renamed(): pass
        @pmu
        def test_gains_a_parameter(): pass
"""
CAUSES = {
    "test_skips": "not today",
    "test_xfails": "known",
    "test_marked_to_skip": "by a mark",
    "test_swaps_regions": "'one'",
    "test_loses_a_figure": "python-calls",
    "test_cannot_repeat": "ran only once",
    "test_unmarked": "no pmu marker",
    "test_loses_its_fixture": "no pmu marker or fixture",
    "test_deleted": "deleted",
    "test_renamed": "renamed",
    "test_gains_a_parameter": "renamed",
    "test_in_a_skipped_module": "absent",
    "test_in_a_deleted_file": "deleted",
    "test_in_a_hidden_folder": "conftest.py",
}
GIT = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")

pytestmark = pytest.mark.needs("git")


def with_library(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python\npythonpath = .")
    project.write("library.py", LIBRARY)
    return project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """It has been compared once, after the change."""
    project = with_library(Project(tmp_path_factory.mktemp("leaving")))
    project.write("test_it.py", HEAD + TESTS)
    one = HEAD + "\n    @pmu\n    def test_in_a_{}(): pass\n"
    project.write(
        "test_module.py", one.format("skipped_module") + "    BRANCH and pytest.importorskip('absent')"
    )
    project.write("benchmarks/test_hidden.py", one.format("hidden_folder"))
    project.write("conftest.py", HEAD + "    collect_ignore = ['benchmarks'] * BRANCH")
    gone = project.write("test_gone.py", one.format("deleted_file"))
    for words in (("init",), ("add", "."), ("commit", "-m", "Start")):
        project.run(*GIT, *words).expect(0)
    project.pytest("--pmu-record=base.pmu").expect(0)
    gone.unlink()
    project.write("branch", "")
    project.report = compare(project, red=True)
    return project


@pytest.fixture
def changed(original, tmp_path):
    return original.copy_to(tmp_path / "project")


def printed_lines(original):
    summary = original.report["printed"].partition("= pmu =")[2].partition("short test summary")[0]
    return re.findall("(?m)^Pmu-Accept: .*", summary)


@pytest.mark.parametrize("test", CAUSES)
def test_each_way_to_leave_is_a_failed_test_with_its_cause_and_its_line(original, test):
    assert CAUSES[test] in causes(original.report)[test]
    case = original.cases()[test]
    assert case.outcome in ("failure", "error") and CAUSES[test] in case.message
    assert re.search(rf"Pmu-Accept: \S+::{test} not-compared", case.message)


def test_the_terminal_junit_and_the_report_fail_the_same_tests(original):
    on_the_terminal = re.findall(r"(?m)^(?:FAILED|ERROR) \S+::(\w+)", original.report["printed"])
    in_junit = [name for name, case in original.cases().items() if case.outcome in ("failure", "error")]
    assert sorted(on_the_terminal) == sorted(in_junit) == sorted(causes(original.report)) == sorted(CAUSES)


def test_one_that_both_sides_skip_stays_a_skip(original):
    assert original.cases()["test_never_runs"].outcome == "skipped"


def test_one_that_can_no_longer_repeat_has_its_first_runs_compared(original):
    assert verdicts(original.report)["test_cannot_repeat"] == "unchanged"


def test_the_printed_lines_excuse_them_as_an_option(original, changed):
    compare(changed, *(f"--pmu-accept={line}" for line in printed_lines(original)), red=False)


def test_the_printed_lines_excuse_them_in_a_commit_and_excuse_no_rise(original, changed):
    changed.run(*GIT, "commit", "-a", "-m", "Tidy up", "-m", "\n".join(printed_lines(original))).expect(0)
    compare(changed, red=False)
    changed.env["EXTRA"] = "0.5"
    report = compare(changed, "--pmu-accept=test_ not-compared", "-k", "steady", red=True)
    assert verdicts(report)["test_steady"] == "regressed"


def test_the_printed_commands_take_them_out_of_the_baseline(original, changed, monkeypatch):
    monkeypatch.chdir(changed.path)
    commands = re.findall("(?m)^Or change the baseline: pytest-pmu (.*)", original.report["printed"])
    assert len(commands) == len(CAUSES)
    for words in commands:
        outcome = command(*shlex.split(words))
        assert outcome.status == 0, outcome.err
    assert not causes(compare(changed, red=False))


def test_a_folder_that_the_command_line_leaves_out_has_not_left(changed):
    for selection in (("--ignore=benchmarks",), ("test_it.py",)):
        assert "test_in_a_hidden_folder" not in causes(compare(changed, "-k", "steady", *selection, red=True))


@pytest.mark.parametrize("plugins", [(), ("-p", "xdist", "-n1")], ids=["serial", "xdist"])
@pytest.mark.slow
def test_a_second_attempt_under_testmon_compares_every_test_again(project, plugins):
    pytest.importorskip("testmon")
    with_library(project).write(
        "test_it.py",
        HEAD + "    @pmu\n    def test_slower(): work(100)\n    @pmu\n    def test_steady(): pass",
    )
    project.pytest("--pmu-record=base.pmu").expect(0)
    options = ("-p", "testmon.pytest_testmon", "--testmon", *plugins)
    project.pytest(*options, "--pmu-disable").expect(0, passed=2)
    project.env["EXTRA"] = "0.5"
    for _ in range(2):
        report = compare(project, *options, red=True)
        assert verdicts(report) == {"test_slower": "regressed", "test_steady": "unchanged"}
        assert project.cases()["test_slower"].outcome == "failure"


@pytest.mark.slow
def test_a_case_that_is_inserted_at_the_front_is_new_and_the_others_are_still_gated(project):
    source = """
    @pmu
    @pytest.mark.parametrize("xs", [[9] * 500] * BRANCH + [[1] * 10, [2] * 100])
    def test_each(xs): work(len(xs) * (1 + BRANCH * (xs[0] == 2)))
    """
    with_library(project).write("test_it.py", HEAD + source)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=2)
    project.write("branch", "")
    assert sorted(verdicts(compare(project, red=True)).items()) == [
        ("test_each[xs0]", "new"),
        ("test_each[xs1]", "unchanged"),
        ("test_each[xs2]", "regressed"),
    ]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("conftest.py", "def pytest_collection_modifyitems(items): del items[1:]"),
        ("pytest.ini", "[pytest]\naddopts = --ignore=test_b.py"),
        ("pytest.ini", "[pytest]\naddopts = -k 'not test_b'"),
    ],
    ids=["hook", "ignore", "keyword"],
)
@pytest.mark.slow
def test_only_the_command_line_may_leave_a_gated_test_out(project, file, text):
    for name in "ab":
        project.write(
            f"test_{name}.py", f"import pytest\n@pytest.mark.pmu(backend='python')\ndef test_{name}(): pass"
        )
    project.pytest("--pmu-record=base.pmu").expect(0)
    compare(project, "--ignore=test_b.py", red=False)
    project.write(file, text)
    assert "leave it out of the run" in causes(compare(project, red=True))["test_b"]
