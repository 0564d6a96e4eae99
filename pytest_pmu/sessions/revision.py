"""Which commit a session measured."""

import os
from pathlib import Path
from typing import Any

_PATIENCE = 30  # seconds


def describe_revision(folder: Path, ref: str | None = None) -> dict[str, Any]:
    """Of `ref`, or else of the working tree. Empty outside git, without git, or before the first commit."""
    log = _git(
        folder, "log", "-1", "--no-show-signature", "--format=%H%n%s", "--end-of-options", ref or "HEAD", "--"
    )
    if not log:
        return {}
    commit, _, subject = log.partition("\n")
    name = _git(folder, "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", ref or "HEAD")
    return {
        "commit": commit,
        "branch": name.split("/", 2)[2] if name.startswith(("refs/heads/", "refs/remotes/")) else None,
        "subject": subject,
        "dirty": ref is None and bool(_git(folder, "status", "--porcelain", "--untracked-files=no")),
    }


def _git(folder: Path, *arguments: str) -> str:
    import subprocess

    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={**os.environ, "GIT_OPTIONAL_LOCKS": "0"},  # or `status` would rewrite the user's index
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE,
            check=True,
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
