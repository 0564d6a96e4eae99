"""What a CI job is about, from the variables that GitHub Actions or GitLab CI sets."""

import json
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
    description: str = ""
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
    job = CiJob("github", run=run, url=f"{variables['GITHUB_SERVER_URL']}/{repository}/actions/runs/{run}")
    if request := event.get("pull_request"):
        issues = f"/repos/{quote(repository)}/issues"
        comments = f"{issues}/{int(request['number'])}/comments"
        return replace(
            job,
            target=request["base"]["sha"],
            head=request["head"]["sha"],
            description=request.get("body") or "",
            thread=Thread(variables.get("GITHUB_API_URL", ""), comments, f"{issues}/comments/", "PATCH"),
            from_fork=(request["head"].get("repo") or {}).get("full_name") != repository,
        )
    if kind == "merge_group":
        return replace(job, target=event["merge_group"]["base_sha"])
    default = event.get("repository", {}).get("default_branch", "")
    return _of_a_push(job, variables.get("GITHUB_REF_NAME", ""), default, event.get("before", ""))


def _gitlab(variables: Mapping[str, str]) -> CiJob:
    job = CiJob("gitlab", run=int(variables["CI_PIPELINE_ID"]), url=variables.get("CI_JOB_URL", ""))
    if number := variables.get("CI_MERGE_REQUEST_IID"):
        project = int(variables["CI_MERGE_REQUEST_PROJECT_ID"])
        notes = f"/projects/{project}/merge_requests/{int(number)}/notes"
        return replace(
            job,
            # The first is set only where HEAD is a trial merge. In a fork, origin's branches are the fork's.
            target=variables.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
            or variables["CI_MERGE_REQUEST_DIFF_BASE_SHA"],
            head=variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", ""),
            description=variables.get("CI_MERGE_REQUEST_DESCRIPTION", ""),
            thread=Thread(variables.get("CI_API_V4_URL", ""), notes, f"{notes}/", "PUT"),
            from_fork=variables.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", str(project)) != str(project),
        )
    branch, default = variables.get("CI_COMMIT_REF_NAME", ""), variables.get("CI_DEFAULT_BRANCH", "")
    return _of_a_push(job, branch, default, variables.get("CI_COMMIT_BEFORE_SHA", ""))


def _of_a_push(job: CiJob, branch: str, default: str, before: str) -> CiJob:
    """The default branch is compared with what it was before, and any other with the default branch."""
    if branch != default:
        return replace(job, target_branch=default)
    return replace(job, target=before if before.strip("0") else "")
