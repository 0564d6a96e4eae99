"""The user's git repository, which is only ever read."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pytest_pmu.errors import PmuError, did_you_mean

_MERGE_BASE = "merge-base:"
# Git sets these for its hooks. They would lead any other git command to the user's repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_OVERRIDES = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "submodule.recurse=false",
)
_DEEPEN = (
    "This clone is shallow: run `git fetch --unshallow`, or in GitHub Actions give actions/checkout "
    "`fetch-depth: 0` (in GitLab, set GIT_DEPTH to 0)."
)


class GitFailed(PmuError):
    """With git's own words."""


def without_git_locations(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _LOCATIONS}


def _git(folder: Path, *arguments: str | Path, **variables: str) -> str:
    overrides = (word for setting in _OVERRIDES for word in ("-c", setting))
    try:
        done = subprocess.run(
            ["git", *overrides, *arguments],
            cwd=folder,
            env={**without_git_locations(os.environ), "GIT_OPTIONAL_LOCKS": "0", **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise PmuError(
            f"--pmu-against needs git, which could not be run ({error.strerror}). "
            "Install git, or gate against a session with --pmu-record and --pmu-compare."
        ) from None
    if done.returncode:
        raise GitFailed(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout).removesuffix("\n")


class Repository:
    def __init__(self, folder: Path) -> None:
        try:
            self.top = Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()
        except GitFailed as error:
            raise PmuError(
                f"--pmu-against needs a git repository, and git finds none that it can use at {folder}. "
                f"Run it in a clone, or use --pmu-record and --pmu-compare. git said: {error}"
            ) from None

    def resolve(self, ref: str) -> str:
        """The commit that REF or merge-base:REF means."""
        name = ref.removeprefix(_MERGE_BASE)
        if not name.strip():
            raise PmuError("--pmu-against needs a revision, such as main or merge-base:origin/main.")
        commit = self._commit(name)
        if name == ref:
            return commit
        try:
            return _git(self.top, "merge-base", "HEAD", commit)
        except GitFailed:
            remedy = _DEEPEN if self._is_shallow() else f"Name the revision itself: --pmu-against={name}."
            raise PmuError(f"--pmu-against: HEAD and {name} have no common ancestor here. {remedy}") from None

    def files(self, *, tracked_only: bool = False) -> list[Path]:
        """Those of the working tree that git does not ignore, relative to its top."""
        untracked = () if tracked_only else ("--others", "--exclude-standard")
        names = _git(self.top, "ls-files", "-z", "--cached", *untracked).split("\0")
        return [Path(name) for name in dict.fromkeys(names) if name and os.path.lexists(self.top / name)]

    def ignored(self) -> list[Path]:
        """A folder that is ignored as a whole stands for its files."""
        names = _git(self.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [Path(name) for name in names.split("\0") if name]

    def export(self, commit: str, folder: Path) -> None:
        """Unlike `git worktree`, this leaves nothing in .git that a killed run would have to remove."""
        try:
            self._borrowing_repository(commit, folder)
            index = os.fspath(folder / ".git" / "index")
            _git(
                self.top, f"--work-tree={folder}", "read-tree", "--reset", "-u", commit, GIT_INDEX_FILE=index
            )
            entries = _git(self.top, "ls-tree", "-r", "-z", commit).split("\0")
        except GitFailed as error:
            raise PmuError(
                f"--pmu-against could not check out {commit[:7]} of {self.top}. Fetch it there "
                f"(`git fetch origin {commit}`), and see that the temporary folder has room. "
                f"git said: {error}"
            ) from None
        for entry in entries:
            description, _, name = entry.partition("\t")
            if description.startswith("160000 ") and (self.top / name / ".git").exists():
                Repository(self.top / name).export(description.split()[2], folder / name)

    def _borrowing_repository(self, commit: str, folder: Path) -> None:
        """For builds that ask git for their version."""
        folder.mkdir(parents=True, exist_ok=True)
        hashing = _git(self.top, "rev-parse", "--show-object-format")
        _git(
            folder,
            "init",
            "--quiet",
            "--template=",
            f"--object-format={hashing}",
            GIT_DEFAULT_REF_FORMAT="files",
        )
        tags = _git(self.top, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        texts = {
            "HEAD": commit,
            "objects/info/alternates": str(self._git_path("objects")),
            "packed-refs": tags,
        }
        if self._is_shallow():
            texts["shallow"] = self._git_path("shallow").read_text(encoding="ascii").strip()
        for name, text in texts.items():
            if text:
                (folder / ".git" / name).write_bytes(os.fsencode(text + "\n"))

    def _git_path(self, name: str) -> Path:
        return self.top / _git(self.top, "rev-parse", "--git-path", name)

    def _is_shallow(self) -> bool:
        return _git(self.top, "rev-parse", "--is-shallow-repository") == "true"

    def _commit(self, name: str) -> str:
        try:
            found = _git(self.top, "rev-parse", "--verify", "--end-of-options", name)
            return _git(self.top, "rev-parse", "--verify", "--end-of-options", f"{found}^{{commit}}")
        except GitFailed:
            known = _git(self.top, "for-each-ref", "--format=%(refname:short)").splitlines()
        guess = f" Did you mean 'origin/{name}'?" if f"origin/{name}" in known else did_you_mean(name, known)
        remedy = "Check the name, or fetch it"
        if not name.startswith(("-", "HEAD", "@")) and not set("~^:") & set(name):
            branch = name.removeprefix("origin/")
            remedy += (
                f", a branch with `git fetch origin {shlex.quote(f'{branch}:refs/remotes/origin/{branch}')}`"
            )
        shallow = f" {_DEEPEN}" if self._is_shallow() else ""
        raise PmuError(f"--pmu-against: this repository has no commit {name!r}.{guess} {remedy}.{shallow}")
