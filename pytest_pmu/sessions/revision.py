"""Which commit a session measured."""

import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from pytest_pmu.git import GitFailed, git
from pytest_pmu.redaction import redacted


def describe_revision(folder: Path, ref: str | None = None) -> dict[str, Any]:
    """Of `ref`, or else of the working tree. Empty outside git, without git, or before the first commit."""
    ask, target = partial(git, folder, timeout=30), ("--end-of-options", ref or "HEAD")
    try:
        log = ask("log", "-1", "--no-show-signature", "--format=%H%n%ct%n%s", *target, "--")
        name = ask("rev-parse", "--symbolic-full-name", "--verify", *target)
        dirty = ref is None and bool(ask("status", "--porcelain", "--untracked-files=no"))
    except (OSError, GitFailed, TimeoutExpired):
        return {}
    commit, time, subject, name = os.fsencode(f"{log}\n{name}").decode(errors="replace").split("\n", 3)
    branch = name.split("/", 2)[2] if name.startswith(("refs/heads/", "refs/remotes/")) else None
    branch, subject = branch and redacted(branch), redacted(subject)
    return {"commit": commit, "branch": branch, "subject": subject, "dirty": dirty, "date": _date(time)}


def _date(timestamp: str) -> str | None:
    """Git lets a commit have no date, or one beyond the year 9999."""
    try:
        return datetime.fromtimestamp(int(timestamp), UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return None
