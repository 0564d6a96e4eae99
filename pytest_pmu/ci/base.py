"""Finding the commit that a CI job's change is based on, and fetching what that takes."""

from contextlib import suppress
from pathlib import Path

from pytest_pmu.against.repository import MERGE_BASE
from pytest_pmu.ci.job import CiJob
from pytest_pmu.errors import PmuError
from pytest_pmu.git import GitFailed, git


def fetch_history(folder: Path) -> None:
    """A shallow clone lacks both the base and the messages that may accept a cost."""
    if git(folder, "rev-parse", "--is-shallow-repository") == "true":
        _fetch_or_explain(folder, git(folder, "rev-parse", "HEAD"), "--unshallow")


def find_base(folder: Path, job: CiJob) -> str:
    if not (job.target or job.target_branch):
        raise PmuError(
            "this run is of no pull request and no push, so it has no base of its own. "
            "Name one with --against, or with the action's input `against`."
        )
    head, *parents = git(folder, "rev-list", "--parents", "--max-count=1", "HEAD", "--").split()
    if job.head and head != job.head and not job.is_queued:
        # The event's base may be older than the one that the trial merge was made on.
        if parents[1:] == [job.head]:
            return parents[0]
        if not is_ancestor(folder, job.head):
            raise PmuError(
                f"the checkout ({head[:7]}) does not hold the pull request's last commit ({job.head[:7]}). "
                "Check out the pull request, or run the job of its newest push instead."
            )
    target = job.target
    if not (target and _has(folder, target)):
        _fetch_or_explain(folder, target or f"refs/heads/{job.target_branch}")
        target = git(folder, "rev-parse", "FETCH_HEAD")
    try:
        return git(folder, "merge-base", "HEAD", target)
    except GitFailed:
        raise PmuError(
            f"HEAD and {target[:7]} have no common ancestor. Name a base with --against."
        ) from None


def fetched(folder: Path, ref: str) -> str:
    """A job's checkout has no other branch or tag than its own. One that `origin` lacks is left as it is."""
    name = ref.removeprefix(MERGE_BASE)
    if not _has(folder, name):
        with suppress(GitFailed):
            fetch(folder, name.removeprefix("origin/"))
            return ref.removesuffix(name) + git(folder, "rev-parse", "FETCH_HEAD^{commit}")
    return ref


def _has(folder: Path, commit: str) -> bool:
    with suppress(GitFailed):
        return bool(git(folder, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"))
    return False


def is_ancestor(folder: Path, commit: str) -> bool:
    with suppress(GitFailed):
        return git(folder, "merge-base", "--end-of-options", "HEAD", commit) == commit
    return False


def fetch(folder: Path, what: str, *options: str, remote: str = "origin", **variables: str) -> None:
    command = ("fetch", "--quiet", "--no-recurse-submodules", *options, "--end-of-options", remote, what)
    git(folder, *command, timeout=None, GIT_TERMINAL_PROMPT="0", **variables)


def _fetch_or_explain(folder: Path, what: str, *options: str) -> None:
    try:
        fetch(folder, what, *options)
    except GitFailed as error:
        raise PmuError(
            f"the history of {what} could not be fetched. Give actions/checkout `fetch-depth: 0` "
            f"(in GitLab, set GIT_DEPTH to 0), or name another base with --against. git said: {error}"
        ) from None
