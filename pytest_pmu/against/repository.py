"""The user's git repository, which is only ever read."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.git import GitFailed, git

MERGE_BASE = "merge-base:"
_OTHER_NAMES = {"main": "master", "master": "main"}
_DEEPEN = (
    "This clone is shallow: run `git fetch --unshallow`, or in GitHub Actions give actions/checkout "
    "`fetch-depth: 0` (in GitLab, set GIT_DEPTH to 0)."
)


class Repository:
    def __init__(self, folder: Path) -> None:
        try:
            self.top = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        except OSError as error:
            raise PmuError(
                f"--pmu-against needs git, which could not be run ({error.strerror}). "
                "Install git, or gate against a session with --pmu-record and --pmu-compare."
            ) from None
        except GitFailed as error:
            raise PmuError(
                f"--pmu-against needs a git repository, and git finds none that it can use at {folder}. "
                f"Run it in a clone, or use --pmu-record and --pmu-compare. git said: {error}"
            ) from None

    def resolve(self, ref: str) -> str:
        """The commit that REF or merge-base:REF means."""
        name = ref.removeprefix(MERGE_BASE)
        if not name.strip():
            raise PmuError("--pmu-against needs a revision, such as main or merge-base:origin/main.")
        commit = self._commit(name)
        if name == ref:
            return commit
        try:
            return git(self.top, "merge-base", "HEAD", commit)
        except GitFailed:
            remedy = _DEEPEN if self._is_shallow() else f"Name the revision itself: --pmu-against={name}."
            raise PmuError(f"--pmu-against: HEAD and {name} have no common ancestor here. {remedy}") from None

    def files(self, *, tracked_only: bool = False) -> list[Path]:
        """The files of the working tree that git does not ignore, relative to its top."""
        untracked = () if tracked_only else ("--others", "--exclude-standard")
        names = git(self.top, "ls-files", "-z", "--cached", *untracked).split("\0")
        return [Path(name) for name in dict.fromkeys(names) if name and os.path.lexists(self.top / name)]

    def ignored(self) -> list[Path]:
        """The files that git ignores. A folder that is ignored as a whole is listed in place of its files."""
        names = git(self.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [Path(name) for name in names.split("\0") if name]

    def head(self) -> str | None:
        """None on a branch that has no commit yet."""
        with suppress(GitFailed):
            return git(self.top, "rev-parse", "--verify", "HEAD")
        return None

    def is_edited(self) -> bool:
        """Whether a tracked file differs from HEAD's, or there is a module that git does not track."""
        entries = git(self.top, "status", "-z", "--porcelain", "--untracked-files=all").split("\0")
        return any(entry.endswith(".py") or not entry.startswith("??") for entry in entries if entry)

    def _is_shallow(self) -> bool:
        return git(self.top, "rev-parse", "--is-shallow-repository") == "true"

    def _commit(self, name: str) -> str:
        try:
            found = git(self.top, "rev-parse", "--verify", "--end-of-options", name)
            return git(self.top, "rev-parse", "--verify", "--end-of-options", f"{found}^{{commit}}")
        except GitFailed:
            known = git(self.top, "for-each-ref", "--format=%(refname:short)").splitlines()
        meant = [each for each in (f"origin/{name}", _OTHER_NAMES.get(name)) if each in known]
        guess = f" Did you mean {meant[0]!r}?" if meant else did_you_mean(name, known)
        remedy = "Check the name, or fetch it"
        if not name.startswith(("-", "HEAD", "@")) and not set("~^:") & set(name):
            branch = name.removeprefix("origin/")
            remedy += (
                f", a branch with `git fetch origin {shlex.quote(f'{branch}:refs/remotes/origin/{branch}')}`"
            )
        shallow = f" {_DEEPEN}" if self._is_shallow() else ""
        raise PmuError(f"--pmu-against: this repository has no commit {name!r}.{guess} {remedy}.{shallow}")
