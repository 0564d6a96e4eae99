"""Finding the `Pmu-Accept` lines of a text, and of the commits that a change consists of."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.acceptance import check_acceptance
from pytest_pmu.git import GitFailed, git
from pytest_pmu.model import Acceptance

# In any paragraph, since a squash leaves trailers in the middle. As in git, an indented line continues one.
_TRAILER = re.compile(r"^Pmu-Accept[ \t]*:(.*(?:\n[ \t]+\S.*)*)", re.IGNORECASE | re.MULTILINE)
# Plumbing commands, whose output no setting changes.
_PATCH = ("diff-tree", "-r", "-p", "--unified=0", "--no-commit-id")
_NOT_A_CHANGE = re.compile(r"^(?:index |@@ ).*\n?", re.MULTILINE)
_SQUASHES_TRIED = 100


class _Commit(NamedTuple):
    id: str
    written: int
    """The author's date, which a rebase keeps."""
    message: str


def trailers_in(message: str) -> list[str]:
    """What follows each `Pmu-Accept:` at the start of a line."""
    return [re.sub(r"\s*\n\s*", " ", text).strip() for text in _TRAILER.findall(message)]


def acceptances_since(folder: Path, base: str) -> list[Acceptance]:
    """Those in the commits that HEAD has and the commit `base` lacks. A malformed one raises `SpecError`."""
    found = []
    for commit in _commits(folder, "--ignore-missing", "--grep=^Pmu-Accept", "-i", "HEAD", f"^{base}"):
        for text in trailers_in(commit.message):
            acceptance = Acceptance(
                text, f"commit {commit.id[:7]}", _merged_as(folder, commit, text, base)[:7]
            )
            try:
                if not acceptance.merged_as:
                    check_acceptance(acceptance)
            except SpecError as error:
                problem = f"{error.problem} Reword the commit, with `git commit --amend` or `git rebase -i`."
                raise SpecError(problem, error.text, error.start, error.length) from None
            found.append(acceptance)
    return found


def _commits(folder: Path, *selection: str) -> Iterator[_Commit]:
    log = git(
        folder, "log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %at %B", *selection, "--"
    )
    for entry in filter(None, os.fsencode(log).decode(errors="replace").split("\0")):
        name, written, message = entry.split(" ", 2)
        yield _Commit(name, int(written or 0), message)


def _merged_as(folder: Path, commit: _Commit, text: str, base: str) -> str:
    """The commit of `base` that squashed or rebased this one, if any.

    A branch that goes on after such a merge still has its old commits, and their cost is now the baseline's.
    """
    since = f"--max-age={commit.written}"
    beside = [each.id for each in _commits(folder, since, base, f"^{commit.id}")]
    subject = commit.message.partition("\n")[0].strip()
    # After a rebase it follows its own squash, and only the dates tell which is the copy.
    for each in (
        *_commits(folder, since, "--grep=Pmu-Accept", "-i", base, f"^{commit.id}"),
        *_commits(folder, f"--max-age={commit.written + 1}", "--grep=Pmu-Accept", "-i", base),
    ):
        unindented = re.sub(
            r"(?m)^(?: {4}|\* )", "", each.message
        )  # as `git merge --squash` and GitHub quote it
        if subject in each.message and text in trailers_in(unindented):
            return each.id
    # A squash may keep only the title. Its changes are then those of the branch, up to some commit.
    if not beside:
        return ""
    later = git(folder, "rev-list", "--ancestry-path", "--reverse", "HEAD", f"^{commit.id}").split()
    patches = set()
    for tip in (commit.id, *later[:_SQUASHES_TRIED]):
        with suppress(GitFailed):  # they have no common ancestor
            patches.add(_changes(folder, git(folder, "merge-base", tip, base), tip))
    patches.discard("")
    return next((each for each in beside[::-1][:_SQUASHES_TRIED] if _changes(folder, each) in patches), "")


def _changes(folder: Path, *commits: str) -> str:
    """The lines that differ, without their numbers, which other changes move."""
    return _NOT_A_CHANGE.sub("", git(folder, *_PATCH, *commits))
