"""Which commit a session measured."""

import os
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from pytest_pmu.git import GitFailed, git


def describe_revision(folder: Path, ref: str | None = None) -> dict[str, Any]:
    """Of `ref`, or else of the working tree. Empty outside git, without git, or before the first commit."""
    ask, target = partial(git, folder, timeout=30), ("--end-of-options", ref or "HEAD")
    try:
        log = ask("log", "-1", "--no-show-signature", "--format=%H%n%s", *target, "--")
        name = ask("rev-parse", "--symbolic-full-name", "--verify", *target)
        dirty = ref is None and bool(ask("status", "--porcelain", "--untracked-files=no"))
    except (OSError, GitFailed, TimeoutExpired):
        return {}
    commit, subject, name = os.fsencode(f"{log}\n{name}").decode(errors="replace").split("\n", 2)
    branch = name.split("/", 2)[2] if name.startswith(("refs/heads/", "refs/remotes/")) else None
    return {"commit": commit, "branch": branch, "subject": subject, "dirty": dirty}
