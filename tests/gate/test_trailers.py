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

    def edit(self, old, new, message="Edit"):
        assert old in self.project.read("code")
        self.project.write("code", self.project.read("code").replace(old, new))
        return self.commit(message)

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
        ("Slow down (#1)", "rebase"),
        (f"Slow down (#1)\n\n* Slow down\n\n* {MESSAGE}\n\n---------", "merge"),
        (f"Slow down (#1)\n\n* Slow down\n\n* {MESSAGE}", "rebase"),
        (None, "rebase"),
    ],
    ids=["title only", "title only, rebased", "GitHub's", "GitHub's, rebased", "git's, rebased"],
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


@pytest.mark.parametrize(
    "text",
    [
        "```\n{}\n```",
        "```text\r\n{}\r\n```\r",
        "~~~\n```\n{}\n~~~~",
        "````md\n```\n{}\n```\n````",
        "- ```\n  code\n  ```",
        "```\n<!--\n```",
        "<!--\n```\n\n{}\n-->",
        "Why <!-- say:\n{}\n-->",
        "> {}",
        "> The bot said:\n{}",
        "> Like so:\n```\n\n{}\n```",
        ">>>\n\n{}\n\n>>>",
        "<pre>\n{}\n</pre>",
        "<blockquote>\n\n{}\n\n</blockquote>",
        "```inline``` code, a `<pre>` and a `<!--`",
        "    f(x)\n    ~~~~^^^",
    ],
)
def test_an_example_or_a_hidden_line_is_none_and_hides_no_other(text):
    text = text.format("Pmu-Accept: example +30%")
    assert trailers_in(f"{text}\n\nPmu-Accept: meant +1% <!-- why -->\n\n{text}") == ["meant +1%"]


@pytest.mark.parametrize("opening", ["```", "<!--"])
def test_a_block_that_is_not_closed_lasts_to_the_end(opening):
    assert trailers_in(f"{opening}\n\nPmu-Accept: a +1%") == []


@pytest.fixture(params=["in the commit", "after it", "before it"])
def lower(history, request):
    """The branch `lower` changes one line, and accepts that."""
    history.git("switch", "-c", "lower")
    if request.param == "before it":
        history.commit(MESSAGE)
    history.slow = history.edit(
        "line 5\n", "slow 5\n", MESSAGE if request.param == "in the commit" else "Slow"
    )
    if request.param == "after it":
        history.commit(MESSAGE)
    return history


@pytest.mark.parametrize("reworked", [False, True])
@pytest.mark.parametrize("same_line", [False, True])
def test_a_branch_below_ends_its_lines_when_the_base_gets_its_change(lower, reworked, same_line):
    if reworked:
        lower.edit("slow 5", "slower 5")
    lower.git("switch", "-c", "upper")
    lower.edit(" 5\n" if same_line else "line 15\n", " unrelated\n")
    assert lower.in_force() == [TEXT]
    lower.git("switch", "main")
    lower.git("merge", "--squash", "lower")
    lower.edit("line 10\n", "more\nof the review\n", "Quite other words")
    lower.git("switch", "upper")
    lower.git("merge", "-X", "ours", "main", "-m", "Catch up")
    assert lower.in_force() == []


def test_a_revert_ends_it_until_the_change_is_applied_again(lower):
    lower.edit("line 15\n", "unrelated\n")
    lower.git("revert", "--no-edit", lower.slow)
    assert lower.in_force() == []
    lower.edit("line 5\n", "another cost\n")
    assert lower.in_force() == []
    lower.edit("another cost\n", "slow 5\n")
    assert lower.in_force() == [TEXT]


def test_it_outlasts_rework_and_the_bases_edits_beside_it(lower):
    lower.edit("slow 5\n", "tidier\nand slow\n")
    lower.git("switch", "main")
    lower.edit("line 3\n", "three\nmore\nlines\n")
    lower.git("switch", "lower")
    lower.git("merge", "main", "-m", "Catch up")
    assert lower.in_force() == [TEXT]


def test_a_revert_ends_it_although_an_earlier_commit_changed_the_same_line(history):
    history.git("switch", "-c", "other")
    history.edit("line 5\n", "unrelated\n")
    history.git("revert", "--no-edit", history.edit("unrelated\n", "slow\n", MESSAGE))
    assert history.in_force() == []


def test_an_empty_commit_is_reverted_in_words(history):
    history.git("switch", "work")
    revert = history.commit(f"Revert\n\nThis reverts commit {history.accepting}.")
    assert history.in_force() == []
    history.commit(f"Reapply\n\nThis reverts commit {revert}.")
    assert history.in_force() == [TEXT]


def test_a_merge_may_carry_it(history):
    history.git("switch", "work")
    history.git("merge", "main", "-m", "Catch up\n\nPmu-Accept: other +1%")
    assert history.in_force() == ["other +1%", TEXT]


@pytest.mark.parametrize("content", ["", "\0binary", "no end of line"])
def test_any_kind_of_file_is_a_change(history, content):
    history.git("switch", "-c", "other")
    history.project.write("größe [1].bin", content)
    added = history.commit(MESSAGE)
    history.edit("line 5\n", "unrelated\n")
    assert history.in_force() == [TEXT]
    history.git("revert", "--no-edit", added)
    assert history.in_force() == []
