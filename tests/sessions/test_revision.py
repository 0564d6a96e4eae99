import pytest

from pytest_pmu.sessions.revision import describe_revision
from tests.sessions.repository import Repository


@pytest.mark.needs("git")
def test_the_working_tree_and_a_ref_are_described(project):
    repository = Repository(project)
    assert describe_revision(project.path) == {}
    first, second = repository.commit("First"), repository.commit("Größe")
    clean = {"commit": second, "branch": "main", "subject": "Größe", "dirty": False}
    assert describe_revision(project.path) == clean
    project.write("pytest.ini", "changed")
    assert describe_revision(project.path) == clean | {"dirty": True}
    assert describe_revision(project.path, "main~") == clean | {
        "commit": first,
        "branch": None,
        "subject": "First",
    }
    assert describe_revision(project.path, "--all") == {}


def test_without_git_there_is_no_revision(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert describe_revision(tmp_path) == {}
