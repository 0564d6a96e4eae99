import pytest

from pytest_pmu.sessions.revision import describe_revision
from tests.sessions.repository import Repository


@pytest.mark.needs("git")
def test_the_working_tree_and_a_ref_are_described(project):
    repository = Repository(project)
    assert describe_revision(project.path) == {}
    project.env.update(GIT_COMMITTER_DATE="2021-06-01T01:30:00+02:00")
    first, second = repository.commit("First"), repository.commit("Größe")
    clean = {"commit": second, "branch": "main", "subject": "Größe", "dirty": False}
    clean["date"] = "2021-05-31T23:30:00+00:00"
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
