"""Which commits' trailers count, after each way of merging."""

from itertools import count

import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.trailers import acceptances_since, trailers_in
from tests.sessions.repository import Repository

pytestmark = pytest.mark.needs("git")

TEXT = "t.py::test_größe[a b] +30%"
MESSAGE = f"Accept the cost\n\nPmu-Accept: {TEXT}"
LINES = "".join(f"line {number}\n" for number in range(20))


class History(Repository):
    """`work` has a change, and then an empty commit that accepts it. Meanwhile main edits the same file."""

    def __init__(self, project):
        super().__init__(project)
        self.project, self._clock = project, count(1_700_000_000)
        project.write("code", LINES)
        self.commit("First")
        self.git("switch", "-c", "work")
        project.write("code", LINES + "slow\n")
        self.commit("Slow down")
        self.accepting = self.commit(MESSAGE)
        self.git("switch", "main")
        project.write("code", "top\n" + LINES)
        self.commit("Go on")

    def git(self, *arguments):
        if hasattr(self, "_clock"):
            date = f"{next(self._clock)} +0000"
            self.project.env.update(GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        return super().git(*arguments)

    def in_force(self):
        found = acceptances_since(self.project.path, self.git("merge-base", "main", "HEAD"))
        return [each.text for each in found if not each.merged_as]


@pytest.fixture
def history(project):
    return History(project)


def test_a_trailer_starts_a_line_of_any_paragraph():
    message = (
        "pmu-accept: a +1%\r\n\r\nPmu-Accept: b or\n  c +2%\nSee Pmu-Accept: d\n\n    Pmu-Accept: an example"
    )
    assert trailers_in(message) == ["a +1%", "b or c +2%"]


def test_it_counts_on_its_branch_and_in_a_trial_merge_until_a_merge_commit_ends_it(history):
    history.git("switch", "work")
    (found,) = acceptances_since(history.project.path, history.git("merge-base", "main", "HEAD"))
    assert found == (TEXT, f"commit {history.accepting[:7]}", "")
    history.git("switch", "--detach", "main")
    history.git("merge", "work", "-m", "Trial")
    assert history.in_force() == [TEXT]
    history.git("branch", "-f", "main")
    history.git("switch", "work")
    history.commit("More")
    assert history.in_force() == []


@pytest.mark.parametrize(
    ("message", "catching_up"),
    [
        ("Slow down (#1)", "merge"),
        (f"Slow down (#1)\n\n* Slow down\n\n* {MESSAGE}\n\n---------", "merge"),
        (f"Slow down (#1)\n\n* Slow down\n\n* {MESSAGE}", "rebase"),
        (None, "rebase"),
    ],
    ids=["title only", "GitHub's", "GitHub's, rebased", "git's, rebased"],
)
def test_a_squash_ends_it_although_the_branch_goes_on(history, message, catching_up):
    history.git("merge", "--squash", "work")
    history.git("commit", *(["-m", message] if message else ["--no-edit"]))
    history.git("switch", "work")
    assert history.in_force() == [TEXT]  # its merge base does not have the cost yet
    history.git(catching_up, "main")
    assert history.in_force() == []
    history.commit(MESSAGE)
    assert history.in_force() == [TEXT]


def test_another_changes_equal_trailer_does_not_end_it(history):
    history.commit(f"Something else\n\nPmu-Accept: {TEXT}")
    history.git("switch", "work")
    history.git("merge", "main", "-m", "Catch up")
    assert history.in_force() == [TEXT]


def test_a_malformed_one_is_an_error_only_until_it_is_merged(history):
    bad = history.commit("Pmu-Accept: everything")
    with pytest.raises(SpecError, match=f"{bad[:7]}.*Reword"):
        acceptances_since(history.project.path, history.git("rev-parse", "HEAD~"))
    assert history.in_force() == []
