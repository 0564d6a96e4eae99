"""A failed report says how to accept the change, and doing just that passes the gate."""

import re
import shlex
import shutil

import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Status
from pytest_pmu.report.files import render
from tests.report.browser import Chromium
from tests.sessions.builders import command, count, measured, saved, session_of
from tests.sessions.repository import Repository
from tests.support.project import Project

LIBRARY = "def work(turns):\n    for _ in range(turns * {}):\n        pass\n"
TESTS = """
    import pytest
    from library import work

    @pytest.mark.pmu
    @pytest.mark.parametrize("text", ["it's naïve", "plain"])
    def test_slower(text): work(100)

    @pytest.mark.pmu
    def test_steady(): pass
"""
DELETED = "\n    @pytest.mark.pmu\n    def test_deleted(): sorted('ba')\n"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write("pytest.ini", "[pytest]\npmu_backend = python\npmu_also = none\npythonpath = .")
    project.write("library.py", LIBRARY.format(1))
    project.write("test_it.py", TESTS + DELETED)
    return project


def advice_from_a_failure(project, show, *options):
    project.write("library.py", LIBRARY.format(2))
    project.write("test_it.py", TESTS)
    project.pytest(*options, "--pmu-report=r.html", "--pmu-report=r.md").expect(1)
    shutil.copy(project.path / "r.html", project.path.parent / "report.html")
    advice = show().texts("#accept code")[0]
    assert f"```text\n{advice}\n```" in project.read("r.md")
    return advice


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_the_pages_command_passes_the_gate_against_a_stored_baseline(project, show):
    project.pytest("--pmu-record=base line.jsonl").expect(0)
    compare = "--pmu-compare=base line.jsonl"
    advice = advice_from_a_failure(project, show, compare, "--pmu-record=run.pmu")
    function = f'pytest-pmu() {{ {shlex.quote(project.pytest_argv()[0])} -m pytest_pmu "$@"; }}'
    project.run("bash", "-c", f"{function}\n{advice}").expect(0)
    project.pytest(compare).expect(0).says("Gate passed: 3 unchanged")


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_the_pages_lines_pass_the_gate_against_a_revision(project, show):
    repository = Repository(project)
    project.write(".gitignore", "r.*\n__pycache__\n")
    repository.commit("Start")
    repository.git("checkout", "-b", "work")
    advice = advice_from_a_failure(project, show, "--pmu-against=main")
    repository.commit(f"Do more work\n\n{advice}")
    project.pytest("--pmu-against=main").expect(0).says("Gate passed: 2 accepted")


def cases(*sizes, rise=0):
    return [
        measured(f"a[n{at}]", size + rise * (size == 1000), parameters=str(size))
        for at, size in enumerate(sizes)
    ]


def many(value):
    return [measured(f"test_{n % 3}.py::test_case[{n}]", value if n % 3 else 1000) for n in range(600)]


@pytest.mark.parametrize("form", ["text", "markdown"])
@pytest.mark.parametrize(
    ("base", "new", "options"),
    [
        ([measured("a")], [measured("a", 1003)], ["--tolerance=0.1%"]),
        ([measured("a", readings=[count(1000, noise=50)])], [measured("a", 1020)], ["--strict"]),
        ([measured("old")], [measured("new")], []),
        ([measured("-x.py::a[b or (c]")], [measured("-x.py::a[b or (c]", 2000)], []),
        (cases(1000, 2000), cases(500, 1000, 2000, rise=100), []),
        (cases(500, 1000, 2000), cases(1000, 2000), []),
        (many(1000), many(2000), []),
    ],
    ids=["tolerance", "strict", "renamed", "odd id", "case inserted", "case removed", "many"],
)
def test_the_command_that_diff_gives_passes_it(tmp_path, base, new, options, form):
    diff = ("diff", saved(tmp_path / "base.jsonl", *base), saved(tmp_path / "new.pmu", *new), *options)
    (words,) = re.findall("(?m)^pytest-pmu (.*)", command(*diff, "--format", form).out)
    assert len(words) < 400
    assert command(*shlex.split(words)).status == 0
    assert command(*diff).status == 0


def test_the_command_leaves_a_small_rise_and_a_failed_test_in_the_baseline(tmp_path):
    base = saved(tmp_path / "base.jsonl", *map(measured, ("red", "small", "broken", "deleted")))
    statuses = {"test_x.py::broken": Status("failed", "assert 0")}
    new = saved(tmp_path / "new.pmu", measured("red", 2000), measured("small", 1003), statuses=statuses)
    command(*shlex.split(re.search("(?m)^pytest-pmu (.*)", command("diff", base, new).out)[1]))
    kept = command("show", base, "--format", "json").json["measurements"]
    values = {each["test"].partition("::")[2]: each["values"]["instructions"] for each in kept}
    assert values == {"red": 2000, "small": 1000, "broken": 1000}


def test_a_run_that_was_not_saved_is_told_to_save_itself():
    text = render(judge(session_of(measured("a")), session_of(measured("a", 2000))), "markdown")
    assert "--pmu-record=SESSION" in text and "pytest-pmu accept BASELINE SESSION -k test_x.py::a" in text


def test_no_command_is_given_where_none_would_help():
    base = session_of(measured("a"))
    for new in (measured("a"), measured("a", conditions={"libc": "musl"}), measured("a", None)):
        assert "pytest-pmu accept" not in render(judge(base, session_of(new)), "markdown")
