"""Finding the `Pmu-Accept` lines of a text, and of the commits that a change consists of.

A line excuses its commit's change, for as long as that is a part of the difference from the base.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.acceptance import check_acceptance
from pytest_pmu.git import GitFailed, git
from pytest_pmu.model import Acceptance

# In any paragraph, since a squash leaves trailers in the middle. As in git, an indented line continues one.
_TRAILER = re.compile(r"^Pmu-Accept[ \t]*:(.*(?:\n[ \t]+\S.*)*)", re.IGNORECASE | re.MULTILINE)
_EXAMPLE_OR_HIDDEN = re.compile(
    r"""
      ^[ ]{0,3} (?:[-*+][ ]|\d+[.)][ ])? (?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)  # code, perhaps in a list
        .*? (?:^[ ]{0,3} (?P=fence) [`~]* [ \t]*$ | \Z)
    | ^>>>$ .*? ^>>>$                                                        # GitLab's long quote
    | ^[ ]{0,3} > .*? (?=\n[ \t]*\n | \n[ ]{0,3}(?:```|~~~|<) | \Z)          # a quote lasts for its paragraph
    | ^[ ]{0,3} <!-- .*? (?:--> | \Z)
    | (?<!`) <!-- .*? -->
    | (?<!`) <(?P<tag>pre|code|blockquote)\b .*? </(?P=tag)>
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_REVERTS = re.compile(r"^This reverts commit (\w+)", re.MULTILINE)
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? .*\n((?:[-+\\].*\n?)*)", re.MULTILINE)
_MOST_FILES = 1000  # they must fit on a command line


class _Commit(NamedTuple):
    id: str
    parents: list[str]
    written: int
    """The author's date, which a rebase keeps."""
    message: str


class _Edit(NamedTuple):
    file: str
    lines: range
    """Numbered as in the base, so that they are the same for every commit."""
    text: str


def trailers_in(text: str) -> list[str]:
    """What follows each `Pmu-Accept:` at the start of a line, outside of code, quotes and HTML comments."""
    said = _EXAMPLE_OR_HIDDEN.sub("", text.replace("\r\n", "\n"))
    return [re.sub(r"\s*\n\s*", " ", each).strip() for each in _TRAILER.findall(said)]


def acceptances_since(folder: Path, base: str, tip: str = "HEAD") -> list[Acceptance]:
    """Those in the commits that `tip` has and the commit `base` lacks. A malformed one raises `SpecError`."""
    found = []
    for commit in _commits(folder, "--ignore-missing", "--grep=^Pmu-Accept", "-i", tip, f"^{base}"):
        ended_at = _ended_at(folder, commit, base, tip)
        for text in trailers_in(commit.message):
            acceptance = Acceptance(text, f"commit {commit.id[:7]}", ended_at[:7])
            try:
                if not ended_at:
                    check_acceptance(acceptance)
            except SpecError as error:
                problem = f"{error.problem} Reword the commit, with `git commit --amend` or `git rebase -i`."
                raise SpecError(problem, error.text, error.start, error.length) from None
            found.append(acceptance)
    return found


def _commits(folder: Path, *selection: str) -> Iterator[_Commit]:
    options = ("-z", "--topo-order", "--no-show-signature", "--encoding=UTF-8", "--format=%H,%P,%at,%B")
    log = git(folder, "log", *options, *selection, "--")
    for entry in filter(None, os.fsencode(log).decode(errors="replace").split("\0")):
        name, parents, written, message = entry.split(",", 3)
        yield _Commit(name, parents.split(), int(written or 0), message)


def _ended_at(folder: Path, commit: _Commit, base: str, tip: str) -> str:
    """The commit since which this one's lines allow nothing, or "" while they count."""
    later = list(_commits(folder, "--ancestry-path", "--reverse", tip, f"^{commit.id}"))
    tips = [commit.id, *(each.id for each in later)]
    if len(commit.parents) == 1 and _files(folder, commit.parents[0], commit.id):
        return _change_left_at(folder, base, commit.parents[0], tips)

    # An empty commit or a merge has no change of its own. It speaks for the branch.
    if revert := _revert_of(commit, later):
        return revert
    try:
        start = git(folder, "merge-base", commit.id, base)
    except GitFailed:  # they have no common ancestor
        return ""
    while tips and not _files(folder, start, tips[0]):
        if commit.written < int(git(folder, "log", "-1", "--no-show-signature", "--format=%ct", start)):
            return start  # a rebase has dropped the commits that it spoke for
        del tips[0]
    if not tips:  # the change is yet to be committed
        return ""
    return _change_left_at(folder, base, start, tips)


def _revert_of(commit: _Commit, later: Sequence[_Commit]) -> str:
    """The commit that says it reverts this one, unless it was reverted itself."""
    for each in later:
        if commit.id in _REVERTS.findall(each.message) and not _revert_of(each, later):
            return each.id
    return ""


def _change_left_at(folder: Path, base: str, before: str, tips: Sequence[str]) -> str:
    """Follow the change from `before` to the first tip through the others. Gives "" if the last has it.

    It may be reworked in place. Once its lines are as they were, only the very same change brings it back.
    """
    files = _files(folder, before, tips[0])[:_MOST_FILES]
    others = _edits(folder, base, before, files)
    change = _edits(folder, base, tips[0], files) - others
    if not change:
        return base
    place, left_at = _lines_of(change), ""
    for tip in tips[1:]:
        edits = _edits(folder, base, tip, files) - others
        if change <= edits:
            left_at = ""
        elif not left_at and place.isdisjoint(_lines_of(edits)):
            left_at = tip
    return left_at


# `diff-tree` is a plumbing command, whose output no setting changes.
def _files(folder: Path, old: str, new: str) -> list[str]:
    return git(folder, "diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]


def _edits(folder: Path, base: str, tip: str, files: Sequence[str]) -> set[_Edit]:
    patch = git(folder, "diff-tree", "-r", "--unified=0", base, tip, "--", *files, GIT_LITERAL_PATHSPECS="1")
    edits = set()
    for section in re.split(r"(?m)^diff --git ", patch + "\n")[1:]:
        file = section.partition("\n")[0]
        hunks = _HUNK.findall(section) or [("0", "0", section)]  # a binary file has none
        for start, count, text in hunks:
            length = int(count or 1)
            if length == 0:  # an insertion touches the lines on both sides
                length = 2
            edits.add(_Edit(file, range(int(start), int(start) + length), text))
    return edits


def _lines_of(edits: set[_Edit]) -> set[tuple[str, int]]:
    return {(edit.file, line) for edit in edits for line in edit.lines}
