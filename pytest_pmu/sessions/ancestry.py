"""What git knows of stored sessions' commits: their order and their tags."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from subprocess import TimeoutExpired

from pytest_pmu.errors import SessionError
from pytest_pmu.git import GitFailed, git
from pytest_pmu.model import Session
from pytest_pmu.sessions.reader import read_header

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def oldest_first(folder: Path) -> tuple[list[Path], list[str]]:
    """The sessions in a folder, by their commits, and an error message for each that cannot be read."""
    try:
        paths = sorted(
            path for path in folder.iterdir() if path.suffix in (".pmu", ".jsonl") and path.is_file()
        )
    except OSError as error:
        raise SessionError(
            f"cannot list {folder}: {error.strerror or error}. "
            "Name the folder that `pytest --pmu-record` keeps its sessions in."
        ) from error
    headers, problems = {}, []
    for path in paths:
        try:
            headers[path] = read_header(path)
        except SessionError as error:
            problems.append(str(error))
    return _in_commit_order(folder, headers), problems


def _in_commit_order(folder: Path, headers: Mapping[Path, Session]) -> list[Path]:
    """Ancestors first, and the sessions of one commit as they were recorded.

    A session whose commit git does not have goes by the commit's date, or else by its own.
    """
    commits = {commit for each in headers.values() if (commit := _commit_of(each))}
    listed = _ask(folder, commits, "rev-list", "--date-order", "--reverse") if commits else []
    ranks = {commit: rank for rank, commit in enumerate(listed) if commit in commits}
    known = sorted((_time_of(s), ranks[_commit_of(s)]) for s in headers.values() if _commit_of(s) in ranks)
    times, latest = [time for time, _ in known], [-1, *accumulate((rank for _, rank in known), max)]

    def position(path: Path) -> tuple[int, str, str]:
        session = headers[path]
        if (rank := ranks.get(_commit_of(session))) is not None:
            return rank, "", session.created
        return latest[bisect_right(times, _time_of(session))], _time_of(session), session.created

    return sorted(headers, key=position)


def tags_by_commit(folder: Path) -> dict[str, str]:
    """Of several tags, a commit gets the highest version, and a release beats its pre-releases."""
    suffixes = (
        word for each in ("-", ".dev", "a", "b", "rc") for word in ("-c", f"versionsort.suffix={each}")
    )
    fields = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
    with suppress(OSError, GitFailed, TimeoutExpired):
        text = git(
            folder, *suffixes, "for-each-ref", "--sort=version:refname", fields, "refs/tags", timeout=30
        )
        lines = text.encode(errors="replace").decode().split("\n")
        return {words[-1]: words[0] for line in lines if (words := line.rstrip(" ").split(" "))[1:]}
    return {}


def with_tags(folder: Path, named: Iterable[tuple[str, Session]]) -> Iterator[tuple[str, Session]]:
    """A release is often tagged only after its session was recorded."""
    tags = tags_by_commit(Path()) | tags_by_commit(folder)
    for name, session in named:
        tag, revision = tags.get(_commit_of(session)), session.revision
        if tag and not revision.get("tag") and not revision.get("dirty"):
            session = replace(session, revision={**revision, "tag": tag})
        yield name, session


def _ask(folder: Path, commits: Iterable[str], *command: str) -> list[str]:
    """Ask the repository that holds the folder, or else that of the working folder."""
    for place in (folder, Path()):
        with suppress(OSError, GitFailed, TimeoutExpired):
            # A partial clone would try to download each commit that it lacks.
            if answer := git(
                place, *command, "--ignore-missing", *commits, "--", timeout=60, GIT_NO_LAZY_FETCH="1"
            ):
                return answer.split()
    return []


def _commit_of(session: Session) -> str:
    commit = session.revision.get("commit")
    return commit if isinstance(commit, str) and _COMMIT.fullmatch(commit) else ""


def _time_of(session: Session) -> str:
    return str(session.revision.get("date") or session.created)
