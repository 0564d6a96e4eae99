"""What our valgrind tool gives a run of pytest, and what becomes of a run without it."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION
from pytest_pmu.backends.valgrind.tool.launch import ENGINE_CONDITION
from pytest_pmu.sessions.reader import read_session
from tests.support.project import NO_NATIVE_CHECK, Project

pytestmark = [pytest.mark.slow, pytest.mark.needs("valgrind", "cc")]

LIBRARY = """
    import subprocess
    NAMES = ["ada lovelace"] * 300

    def parse(names):
        found = []
        for name in names:
            name = name.strip()
            found.append(name)
        return found

    def total():
        unchanged = sum(range(2000))
        return unchanged + sum(range(9000))

    def shell():
        subprocess.run(["sh", "-c", "i=0; while [ $i -lt 100 ]; do i=$((i+1)); done"])
"""
EDITS = {
    "import subprocess": "import subprocess\n\n\n",
    "name.strip()": "name.strip().title()",
    "range(9000)": "range(3000)",
    "-lt 100": "-lt 300",
}
TESTS = """
    import os, pytest
    from library import *

    @pytest.fixture
    def runs(request):
        with open("runs.txt", "a") as file: print(request.node.name, file=file)

    @pytest.mark.pmu(rounds=2, warmup=10)
    def test_parse(runs): parse(NAMES)

    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_once(runs): parse(NAMES * 10)

    def test_total(pmu): pmu(total)

    @pytest.mark.pmu(rounds=1, warmup=1)
    def test_shell(): shell()

    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_killed(): os.system("kill -KILL $$")
"""


def rows_of(text):
    rows = (row for row in json.loads(text)["rows"] if row["name"] == "instructions")
    return {row["test"].partition("::")[2]: row for row in rows}


def new_project(folder):
    project = Project(folder)
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("tool"))
    project.pytest(
        "--pmu-backend=valgrind", "--pmu-record=base.jsonl", "--junitxml=junit.xml", NO_NATIVE_CHECK
    )
    cases, runs = project.cases(), project.read("runs.txt").split()
    edited = LIBRARY
    for old, new in EDITS.items():
        edited = edited.replace(old, new)
    project.write("library.py", edited)
    options = ("--pmu-compare=base.jsonl", "--pmu-record=new.pmu", "--pmu-report=report.json")
    compared = project.pytest(*options, "-k", "not killed").expect(1, failed=3, passed=1)
    rows = rows_of(project.read("report.json"))
    return SimpleNamespace(project=project, cases=cases, runs=runs, compared=compared, rows=rows)


def line_of(run, text):
    lines = run.project.read("library.py").splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_measurement_records_how_it_was_counted(run):
    for measurement in read_session(run.project.path / "base.jsonl").measurements:
        assert {ENGINE_CONDITION, ALLOCATOR_CONDITION} <= measurement.conditions.keys()


def test_no_test_runs_again_for_a_profile(run):
    assert (run.runs.count("test_parse"), run.runs.count("test_once")) == (12, 1)


@pytest.mark.parametrize(
    ("test", "function", "text"),
    [
        ("test_parse", "parse", "title()"),
        ("test_once", "parse", "title()"),
        ("test_shell", "shell", "-lt 300"),
        ("test_total", "total", "range(3000)"),
    ],
)
def test_the_edited_line_is_first(run, test, function, text):
    row = run.rows[test]
    culprit = row["culprits"][0]
    assert (culprit["function"], culprit["lines"][0]["line"]) == (function, line_of(run, text))
    assert culprit["lines"][0]["delta"] == pytest.approx(row["new"] - row["base"], rel=0.25)


def test_the_terminal_shows_the_line_of_a_rise_and_of_an_improvement(run):
    run.compared.says(
        f"parse library.py:{line_of(run, 'title()')} name = name.strip().title()",
        f"total library.py:{line_of(run, 'range(3000)')} return unchanged + sum(range(3000))",
    )


def test_diff_gives_the_same_lines_without_the_source(run, tmp_path):
    elsewhere = Project(tmp_path)
    sessions = (run.project.path / name for name in ("base.jsonl", "new.pmu"))
    rows = rows_of(elsewhere.command("diff", *sessions, "--format=json").expect(1).out)
    assert rows["test_parse"]["culprits"] == run.rows["test_parse"]["culprits"]


def test_a_region_whose_process_was_killed_is_not_counted(run):
    assert run.cases["test_killed"].outcome != "passed"
    assert "SIGKILL" in run.cases["test_killed"].message


def without_compiler(project):
    (folder := project.path / "bin").mkdir()
    for program in filter(None, map(shutil.which, ("valgrind", "valgrind.bin", "git"))):
        (folder / os.path.basename(program)).symlink_to(program)
    project.env.pop("CC", None)
    project.env["PATH"] = str(folder)


@pytest.mark.parametrize("mode", ["plain", "record", "compare"])
def test_a_run_fails_where_the_tool_cannot_be_built(run, tmp_path, mode):
    project = new_project(tmp_path)
    without_compiler(project)
    options = {
        "record": ["--pmu-record=new.pmu"],
        "compare": [f"--pmu-compare={run.project.path}/base.jsonl"],
    }
    result = project.pytest("--pmu-backend=valgrind", "-k", "once", *options.get(mode, ()))
    result.expect(1, failed=1).says("Install a C compiler")
    assert not (project.path / "new.pmu").exists()
    project.pytest("--pmu-disable", "-k", "once").expect(0, passed=1)


def test_memory_is_gated_where_the_allocator_cannot_be_used(tmp_path):
    project = new_project(tmp_path)
    project.env["LD_PRELOAD"] = "libm.so.6"
    project.pytest("--pmu-backend=valgrind", "--pmu-record=base.pmu", "-k", "total").expect(0, passed=1)
    project.pytest("--pmu-compare=base.pmu", "-k", "total").expect(0, passed=1)
    project.write("library.py", LIBRARY.replace("range(2000))", "range(2000)) + len(bytes(500_000_000))"))
    result = project.pytest("--pmu-compare=base.pmu", "--pmu-tolerance=5%", "-k", "total or once")
    result.expect(1, failed=2).says("peak-memory in 'total' rose by 500", "total library.py:13")
    result.says("memory cannot be gated: it needs a further run", "Unset it")


def test_a_python_whose_frames_cannot_be_read_still_gets_functions(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.write(
        "conftest.py",
        """
        from pytest_pmu.backends.valgrind.tool import layout_check
        right = layout_check.find_layout
        layout_check.find_layout = lambda: right()._replace(frame_code=16)
        """,
    )
    project.pytest("--pmu-backend=valgrind", "--pmu-record=base.pmu", "-k", "total").expect(0, passed=1)
    (measurement,) = read_session(project.path / "base.pmu").measurements
    assert "no-python-stacks" in dict(measurement.notes)
    assert {(p.event, p.lines) for p in measurement.profiles} == {
        ("bytecodes", None),
        ("native instructions", None),
    }


@pytest.mark.parametrize("compiler", [True, False], ids=["compiler", "none"])
def test_doctor_checks_the_tool_or_says_what_to_install(project, compiler):
    if not compiler:
        without_compiler(project)
    report = json.loads(project.command("doctor", "--format=json").expect(0).out)
    found = {check["event"]: check for check in report["checks"] if check["backend"] == "valgrind"}
    if compiler:
        assert found["instructions"]["status"] == found["Python lines"]["status"] == "ok"
    else:
        assert found["instructions"]["status"] == "unavailable"
        assert "Install a C compiler" in found["instructions"]["detail"]
        assert report["default_backend"] != "valgrind"
