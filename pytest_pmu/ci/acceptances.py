"""The `Pmu-Accept` lines of a pull request that are not in the checkout's own commits.

Those are the lines of its description, and of the commits that a queue or a merge has squashed.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.ci.api import Api, ApiError
from pytest_pmu.ci.base import fetch, is_ancestor
from pytest_pmu.ci.job import CiJob
from pytest_pmu.gate.trailers import acceptances_since, trailers_in
from pytest_pmu.git import GitFailed, git

_MOST_PUSHED_COMMITS = 100  # a merge queue lands no more pull requests at once
_CUT = (
    "GitLab gives a job only the first 2,700 characters of a description, and the rest could not be read, "
    "since {}. Put each Pmu-Accept line near its start, or in a commit's message."
)
_UNREAD = "The Pmu-Accept lines of the pull request do not count, since {}."


class _Request(NamedTuple):
    description: str
    head: str


def accepting_lines(
    folder: Path, job: CiJob, base: str, token: str, warn: Callable[[str], None]
) -> list[str]:
    """What follows each `Pmu-Accept:`. A line that cannot be had can only leave the gate red."""
    # A line that is cut short might allow another amount.
    description = job.description.rpartition("\n")[0] if job.is_description_cut else job.description
    requests = [_Request(description, job.head)]
    try:
        requests = list(_asked_for(folder, job, base, token)) or requests
    except ApiError as error:
        warn((_CUT if job.is_description_cut else _UNREAD).format(error))
    lines = []
    for description, head in dict.fromkeys(requests):
        lines += trailers_in(description.replace("\0", ""))  # no argument can hold one
        if head and not is_ancestor(folder, head):
            try:
                fetch(folder, head)
            except GitFailed as error:
                warn(_UNREAD.format(f"its commits could not be fetched. git said: {error}"))
                continue
            lines += (each.text for each in acceptances_since(folder, base, head) if not each.merged_as)
    return list(dict.fromkeys(lines))


def _asked_for(folder: Path, job: CiJob, base: str, token: str) -> Iterator[_Request]:
    """Those of which the job's variables say too little."""
    if not (job.request or job.requests_of_commit):
        return
    if not token:
        raise ApiError("$PMU_TOKEN holds no token")
    api = Api(job.api, token)
    try:
        if job.request:
            yield _request_in(api.send("GET", job.request), job)
            return
        pushed = git(folder, "rev-list", "--first-parent", f"-{_MOST_PUSHED_COMMITS}", f"{base}..HEAD", "--")
        for commit in pushed.split():
            found = api.items(job.requests_of_commit.format(commit))
            yield from (_request_in(each, job) for each in found if each["merged_at"])
    except (LookupError, TypeError, AttributeError) as error:
        raise ApiError(f"the API's answer has another form than documented ({error!r})") from None


def _request_in(answer: Any, job: CiJob) -> _Request:
    if job.service == "gitlab":
        return _Request(answer["description"] or "", job.head)
    return _Request(answer["body"] or "", answer["head"]["sha"])
