"""What a CI job is about, from the variables that GitHub Actions or GitLab CI sets."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pytest_pmu.errors import PmuError


@dataclass(frozen=True, slots=True)
class Thread:
    """Where a pull request's comments are."""

    api: str
    comments: str
    """The path that lists and creates them."""
    one_comment: str
    """The path of one, but for its id."""
    edit: Literal["PATCH", "PUT"]


@dataclass(frozen=True, slots=True)
class CiJob:
    service: Literal["github", "gitlab", ""] = ""
    target: str = ""
    """The commit that the change is to go on top of."""
    target_branch: str = ""
    """The same as a branch of `origin`, where no commit is given."""
    head: str = ""
    """The pull request's last commit. HEAD may be a trial merge of it."""
    is_queued: bool = False
    """HEAD was made on `target` by a merge queue or train, which may have squashed or rebased `head`."""
    description: str = ""
    is_description_cut: bool = False
    api: str = ""
    request: str = ""
    """The API's path of the pull request, where the job is not given its whole description."""
    requests_of_commit: str = ""
    """For a push: the API's path of the pull requests that brought a commit, with {} for that."""
    fills_cache: bool = False
    """HEAD is the base of the next pull requests, which can read no other's cache than its branch's."""
    thread: Thread | None = None
    from_fork: bool = False
    run: int = 0
    """A later push has a higher number."""
    url: str = ""
    """The page that has the job's artifacts."""


def find_job(variables: Mapping[str, str]) -> CiJob:
    try:
        if variables.get("GITHUB_ACTIONS") == "true":
            return _github(variables)
        if variables.get("GITLAB_CI") == "true":
            return _gitlab(variables)
    except (KeyError, TypeError, ValueError, AttributeError, OSError) as error:
        raise PmuError(
            f"the variables or the event of this CI job are incomplete ({error!r}). "
            "In your own container, pass them on, or unset GITHUB_ACTIONS or GITLAB_CI."
        ) from None
    return CiJob()


def _github(variables: Mapping[str, str]) -> CiJob:
    kind, repository = variables["GITHUB_EVENT_NAME"], variables["GITHUB_REPOSITORY"]
    if kind == "pull_request_target":
        raise PmuError(
            "on pull_request_target, a job either measures the base branch against itself, or runs a "
            "stranger's code with write access. Use `on: pull_request`."
        )
    event: dict[str, Any] = json.loads(Path(variables["GITHUB_EVENT_PATH"]).read_bytes())
    run = int(variables["GITHUB_RUN_ID"])
    url, own = (
        f"{variables['GITHUB_SERVER_URL']}/{repository}/actions/runs/{run}",
        f"/repos/{quote(repository)}",
    )
    job = CiJob("github", api=variables.get("GITHUB_API_URL", ""), run=run, url=url)
    if request := event.get("pull_request"):
        issues = f"{own}/issues"
        comments = f"{issues}/{int(request['number'])}/comments"
        return replace(
            job,
            target=request["base"]["sha"],
            head=request["head"]["sha"],
            description=request.get("body") or "",
            thread=Thread(job.api, comments, f"{issues}/comments/", "PATCH"),
            from_fork=(request["head"].get("repo") or {}).get("full_name") != repository,
        )
    if kind == "merge_group":
        group = event["merge_group"]
        number = re.search(r"/pr-(\d+)-\w+$", group.get("head_ref", ""))
        path = f"{own}/pulls/{number[1]}" if number else ""
        return replace(job, target=group["base_sha"], is_queued=True, request=path)
    default = event.get("repository", {}).get("default_branch", "")
    job = _of_a_push(job, variables.get("GITHUB_REF_NAME", ""), default, event.get("before", ""))
    if job.target:
        return replace(job, requests_of_commit=f"{own}/commits/{{}}/pulls", fills_cache=True)
    return job


def _gitlab(variables: Mapping[str, str]) -> CiJob:
    api, url = variables.get("CI_API_V4_URL", ""), variables.get("CI_JOB_URL", "")
    job = CiJob("gitlab", api=api, run=int(variables["CI_PIPELINE_ID"]), url=url)
    if number := variables.get("CI_MERGE_REQUEST_IID"):
        project = int(variables["CI_MERGE_REQUEST_PROJECT_ID"])
        request = f"/projects/{project}/merge_requests/{int(number)}"
        is_cut = variables.get("CI_MERGE_REQUEST_DESCRIPTION_IS_TRUNCATED") == "true"
        return replace(
            job,
            # The first is set only where HEAD is a trial merge. In a fork, origin's branches are the fork's.
            target=variables.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
            or variables["CI_MERGE_REQUEST_DIFF_BASE_SHA"],
            head=variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", ""),
            description=variables.get("CI_MERGE_REQUEST_DESCRIPTION", ""),
            is_description_cut=is_cut,
            request=request if is_cut else "",
            is_queued=variables.get("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train",
            thread=Thread(api, f"{request}/notes", f"{request}/notes/", "PUT"),
            from_fork=variables.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", str(project)) != str(project),
        )
    branch, default = variables.get("CI_COMMIT_REF_NAME", ""), variables.get("CI_DEFAULT_BRANCH", "")
    return _of_a_push(job, branch, default, variables.get("CI_COMMIT_BEFORE_SHA", ""))


def _of_a_push(job: CiJob, branch: str, default: str, before: str) -> CiJob:
    """The default branch is compared with what it was before, and any other with the default branch."""
    if branch != default:
        return replace(job, target_branch=default)
    return replace(job, target=before if before.strip("0") else "")
