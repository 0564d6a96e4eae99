"""`pytest-pmu backfill`."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.git import GitFailed, git
from pytest_pmu.sessions.ancestry import tags_by_commit

# It needs pytest, and so is a program. It takes over this process, so that every signal reaches it.
_RECORDER = "pytest_pmu.plugin.against.backfill"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--tags] REV [REV ...] [-- PYTEST-ARGS]"
    parser.add_argument(
        "revisions",
        nargs="+",
        metavar="REV",
        help="a commit, branch or tag; a pattern of tags, such as 'v2.*'; or A..B, the commits after A",
    )
    parser.add_argument("--tags", action="store_true", help="of a range, take only the commits with a tag")
    parser.set_defaults(pytest_arguments=[])


def run(arguments: argparse.Namespace) -> NoReturn:
    if os.name != "posix":
        raise PmuError("backfill needs Linux or macOS.")
    resolved = _resolved(arguments.revisions, only_tags=arguments.tags)
    revisions = [f"{commit}:{tag or ''}" for commit, tag in resolved.items()]
    os.execv(sys.executable, [sys.executable, "-m", _RECORDER, *revisions, "--", *arguments.pytest_arguments])


def _resolved(words: Sequence[str], *, only_tags: bool) -> dict[str, str | None]:
    """Each commit with its tag, in the order given."""
    try:
        git(Path(), "rev-parse", "--git-dir")
    except (OSError, GitFailed) as error:
        raise PmuError(f"backfill needs git, and a clone to run in: {error}") from None
    tags = tags_by_commit(Path())
    found: dict[str, str | None] = {}
    for word in words:
        try:
            commits = _commits(word, tags, only_tags=only_tags)
        except GitFailed:
            known = git(Path(), "for-each-ref", "--format=%(refname:short)").splitlines()
            raise PmuError(
                f"this repository has no revision {word!r}.{did_you_mean(word, known)} Check the name, or "
                "run `git fetch --tags`, with --unshallow in a shallow clone. pytest's arguments go after --."
            ) from None
        if not commits:
            raise PmuError(
                f"{word!r} selects no {'tagged ' * only_tags}commit. A range is OLDER..NEWER, and leaves "
                "OLDER out. `git tag` lists the tags."
            )
        found |= commits
    return found


def _commits(word: str, tags: dict[str, str], *, only_tags: bool) -> dict[str, str | None]:
    if ".." in word:
        # The commits of a merged branch lie beside the history, not in it.
        narrowed = () if only_tags else ("--first-parent",)
        commits = git(Path(), "rev-list", "--reverse", *narrowed, "--end-of-options", word, "--").split()
        return {commit: tags.get(commit) for commit in commits if commit in tags or not only_tags}
    if names := git(
        Path(), "tag", "--list", "--no-column", "--sort=version:refname", "--", word
    ).splitlines():
        return {_commit(f"refs/tags/{name}"): name for name in names}
    if set("*?[") & set(word):
        return {}
    return {(commit := _commit(word)): tags.get(commit)}


def _commit(name: str) -> str:
    return git(Path(), "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
