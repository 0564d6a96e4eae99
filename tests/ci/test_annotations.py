"""Which line is pointed at, and that no text can leave its field."""

import pytest

from pytest_pmu.ci.annotations import Annotation, annotations, github_commands
from tests.ci.hosting import obeyed
from tests.sessions.repository import Repository


def row(test, *culprits, verdict="regressed"):
    figures = {"name": "instructions", "base": 100, "new": 150, "change": 0.5, "unit": "", "region": None}
    return {"test": f"test_a.py::{test}", "verdict": verdict, "culprits": culprits} | figures


def culprit(file, line, *lines, own=True):
    return {"file": file, "line": line, "own": own, "lines": [{"line": each} for each in lines]}


@pytest.mark.needs("git")
def test_it_is_the_worst_line_of_the_first_own_function_or_else_the_tests_file(project):
    for name in ("lib.py", "api/lib.py", "api/test_a.py"):
        project.write(name, "")
    Repository(project).commit("First")
    rows = [
        row("one", culprit("lib.py", 90, own=False), culprit("lib.py", 1, 7, 3)),
        row("two", culprit("untracked.py", 1), culprit("lib.py", 1, 7)),
        row("three"),
        row("four", culprit("lib.py", 20), verdict="improved"),
    ]
    found = annotations(rows, project.path / "api", "")
    assert [(each.file, each.line, each.text.count("\n") + 1) for each in found] == [
        ("api/lib.py", 7, 2),
        ("api/test_a.py", 0, 1),
    ]


@pytest.mark.needs("git")
def test_an_id_is_shown_with_its_letters(project):
    project.write("test_a.py", "")
    Repository(project).commit("First")
    (found,) = annotations([row("x[na\\xefve]")], project.path, "")
    assert found.text.startswith("test_a.py::x[naïve]: ")


def test_text_stays_in_its_field():
    odd = "a,line=9::b%0A\r\n::error::c"
    lines = github_commands([Annotation("error", odd, 3, odd, odd)] * 12)
    assert obeyed("\n".join(lines)) == [("error", {"file": odd, "line": "3", "title": odd}, odd)] * 10
