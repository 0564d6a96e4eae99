"""Running git without changing the user's repository."""

import os
from collections.abc import Mapping
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import subprocess

# Git sets these for its hooks. They would lead any other git command to the user's repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SETTINGS = (
    *("core.splitIndex=false", "core.fsmonitor=false"),
    *(f"core.hooksPath={os.devnull}", "submodule.recurse=false"),
)


class GitFailed(PmuError):
    """The message is git's own."""


def without_git_locations(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _LOCATIONS}


def git(folder: Path, *arguments: str | Path, timeout: float | None = None, **variables: str) -> str:
    """Git's output. Raises OSError if git cannot be started."""
    done = subprocess.run(
        ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
        cwd=folder,
        # With its optional locks, `git status` would rewrite the user's index.
        env={**without_git_locations(os.environ), "GIT_OPTIONAL_LOCKS": "0", **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
    )
    if done.returncode:
        raise GitFailed(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout).removesuffix("\n")
