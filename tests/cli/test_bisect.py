"""The recipe in docs/reports.md, run as it is printed there."""

import os
import re
import shutil
import sys
from dataclasses import replace

import pytest

from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import saved
from tests.sessions.repository import Repository
from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("git")
PLANTED = 20
LIBRARY = """
# Revision {number}
def parse(items):
    {trouble}
    total = 0
    for item in items:
        total += item
    for item in items[:{extra}]:
        total += 0
    return total
"""
TEST = """
import pytest
from library import parse

@pytest.mark.pmu(events="bytecodes")
def test_parse():
    assert parse(list(range(1000))) == 499500
"""
# Bisection lands on these first. Taking the earlier ones for bad, or the later for good, would mislead it.
TROUBLES = {
    14: "not valid Python",
    15: "raise RuntimeError",
    16: "import pytest; pytest.skip()",
    22: "import pytest; pytest.skip()",
    23: "import pytest; pytest.skip()",
}


@pytest.fixture
def recipe(project, tmp_path):
    """The commands, with the script saved and /tmp replaced."""
    section = (ROOT / "docs" / "reports.md").read_text(encoding="utf-8").partition("with git bisect")[2]
    commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[0]
    shutil.copy(ROOT / "examples" / "bisect_gate.py", tmp_path)
    project.env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + project.env["PATH"]
    project.write("pytest.ini", "[pytest]\naddopts = -p pmu\npythonpath = .\n")
    project.write("tests/test_http.py", TEST)
    return commands.replace("/tmp/", f"{tmp_path}/")


@pytest.mark.slow
def test_it_finds_the_planted_commit_among_thirty(project, recipe):
    repository = Repository(project)
    commits = []
    for number in range(31):
        extra = 20 if number >= PLANTED else 0
        project.write(
            "library.py", LIBRARY.format(number=number, trouble=TROUBLES.get(number, "pass"), extra=extra)
        )
        commits.append(repository.commit(f"Revision {number}"))
    repository.git("tag", "v1.0", commits[0])
    logged = recipe.replace("git bisect reset", "git bisect log; git bisect reset")
    result = project.run("sh", "-ec", logged).expect(0)
    result.says(f"first bad commit: [{commits[PLANTED]}]", "git bisect skip")
    assert repository.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_a_revision_that_gives_no_answer_is_skipped(project, recipe, tmp_path):
    project.write("library.py", LIBRARY.format(number=0, trouble="pass", extra=0))
    project.pytest("--pmu-record=good.pmu").expect(0)
    good = read_session(project.path / "good.pmu")
    saved(project.path / "other.pmu", *(replace(each, conditions={"x": "y"}) for each in good.measurements))
    project.run(sys.executable, tmp_path / "bisect_gate.py", "other.pmu").expect(125).says("not comparable")
    for trouble in {*TROUBLES.values()}:
        project.write("library.py", LIBRARY.format(number=1, trouble=trouble, extra=0))
        project.run(sys.executable, tmp_path / "bisect_gate.py", "good.pmu").expect(125)


def test_a_missing_baseline_stops_the_bisection(project, recipe, tmp_path):
    project.run(sys.executable, tmp_path / "bisect_gate.py", "none.pmu").expect(128)
