"""A hosted repository, and the checkouts and variables that its CI jobs get."""

import json
import re
import shutil
from itertools import count
from urllib.parse import unquote

from tests.sessions.repository import Repository
from tests.support.project import Project


class Hosting:
    """`origin` is the hosted repository, in which the tests also make their commits."""

    def __init__(self, origin, api):
        self.origin, self._api, self._runs = origin, api, count(1)
        self._repository = Repository(origin)
        self.git, self.commit = self._repository.git, self._repository.commit
        self.temporary = origin.path.parent / "runner"
        self.temporary.mkdir()

    def check_out(self, ref):
        """One commit deep and detached, as actions/checkout does."""
        path = self.origin.path.parent / "job"
        shutil.rmtree(path, ignore_errors=True)
        job = Project(path)
        (path / "pytest.ini").unlink()
        job.env = {
            k: v for k, v in self.origin.env.items() if not k.startswith(("CI_", "GITLAB_", "PMU_TOKEN"))
        }
        job.env["no_proxy"] = "127.0.0.1"
        script = 'git init -q && git remote add origin "$1" && git fetch -q --depth=1 origin "$2"'
        job.run(
            "sh", "-c", f"{script} && git checkout -q FETCH_HEAD", "sh", self.origin.path.as_uri(), ref
        ).expect(0)
        return job

    def trial_merge(self, branch, number):
        tree = self.git("merge-tree", "--write-tree", "main", branch)
        merge = self.git("commit-tree", "-p", "main", "-p", branch, "-m", "Merge", tree)
        self.git("update-ref", f"refs/pull/{number}/merge", merge)
        return f"refs/pull/{number}/merge"

    def pull_request(self, branch, number=1, *, body=None, fork=False, ref=None):
        """The event's base is where the branch began, as it is until the next push."""
        request = {
            "number": number,
            "body": body,
            "base": {"sha": self.git("merge-base", "main", branch)},
            "head": {
                "sha": self.git("rev-parse", branch),
                "repo": {"full_name": "stranger/shelf" if fork else "owner/shelf"},
            },
        }
        return self.github("pull_request", {"pull_request": request}, ref or self.trial_merge(branch, number))

    def github(self, kind, event, ref):
        job = self.check_out(ref)
        (self.temporary / "event.json").write_text(
            json.dumps({"repository": {"default_branch": "main"}} | event)
        )
        (self.temporary / "summary.md").write_text("")
        job.env.update(
            GITHUB_ACTIONS="true",
            GITHUB_API_URL=self._api.url,
            GITHUB_SERVER_URL=self._api.url,
            GITHUB_EVENT_NAME=kind,
            GITHUB_EVENT_PATH=str(self.temporary / "event.json"),
            GITHUB_STEP_SUMMARY=str(self.temporary / "summary.md"),
            GITHUB_REPOSITORY="owner/shelf",
            GITHUB_REF_NAME=ref,
            GITHUB_RUN_ID=str(next(self._runs)),
            GITHUB_WORKSPACE=str(job.path),
            RUNNER_TEMP=str(self.temporary),
        )
        return job

    def merge_request(self, branch, ref=None):
        job = self.check_out(ref or branch)
        job.env.update(
            GITLAB_CI="true",
            CI_API_V4_URL=self._api.url,
            CI_JOB_URL=f"{self._api.url}/job",
            CI_PIPELINE_ID=str(next(self._runs)),
            CI_MERGE_REQUEST_IID="1",
            CI_MERGE_REQUEST_PROJECT_ID="9",
            CI_MERGE_REQUEST_DIFF_BASE_SHA=self.git("merge-base", "main", branch),
        )
        return job

    def summary(self):
        return (self.temporary / "summary.md").read_text(encoding="utf-8")


def obeyed(output):
    """The commands in a step's output that GitHub's runner would act on, as (name, properties, text)."""
    found, stopped_until = [], None
    for line in output.splitlines():
        command = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(
            r"##\[([\w-]+) ?(.*?)\](.*)", line
        )
        if not command:
            continue
        name, fields, text = command.groups()
        if stopped_until:
            stopped_until = None if name == stopped_until else stopped_until
        elif name == "stop-commands":
            stopped_until = text
        else:
            properties = dict(field.split("=", 1) for field in fields.split(",") if field)
            found.append((name, {key: unquote(value) for key, value in properties.items()}, unquote(text)))
    assert stopped_until is None
    return found
