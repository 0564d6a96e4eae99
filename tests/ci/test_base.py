"""The base of each kind of job, in shallow clones."""

import pytest

from pytest_pmu.ci.base import fetch_history, fetched, find_base
from pytest_pmu.ci.job import find_job
from pytest_pmu.errors import PmuError

pytestmark = pytest.mark.needs("git")


@pytest.fixture
def commits(hosting):
    """`work` leaves main at "fork", and main goes on to "tip"."""
    made = {name: hosting.commit(name) for name in ("first", "fork")}
    hosting.git("switch", "-c", "work")
    made |= {name: hosting.commit(name) for name in ("one", "two")}
    hosting.git("switch", "main")
    return made | {"tip": hosting.commit("tip")}


def base_of(job):
    fetch_history(job.path)
    return find_base(job.path, find_job(job.env))


def test_each_event_has_its_base(hosting, commits):
    assert base_of(hosting.pull_request("work")) == commits["tip"]
    assert base_of(hosting.pull_request("work", ref="work")) == commits["fork"]
    assert base_of(hosting.merge_request("work")) == commits["fork"]
    assert base_of(hosting.github("push", {"before": commits["first"]}, "main")) == commits["first"]
    assert base_of(hosting.github("push", {"before": commits["one"]}, "work")) == commits["fork"]
    assert base_of(hosting.github("workflow_dispatch", {}, "work")) == commits["fork"]
    queued = {"merge_group": {"base_sha": commits["tip"]}}
    assert base_of(hosting.github("merge_group", queued, hosting.trial_merge("work", 1))) == commits["tip"]


def test_a_job_that_would_not_measure_the_change_is_refused(hosting, commits):
    with pytest.raises(PmuError, match="does not hold the pull request's last commit"):
        base_of(hosting.pull_request("work", ref="main"))
    with pytest.raises(PmuError, match="on: pull_request`"):
        base_of(hosting.github("pull_request_target", {}, "main"))
    for kind, event in (("schedule", {}), ("push", {"before": "0" * 40})):
        with pytest.raises(PmuError, match="--against"):
            base_of(hosting.github(kind, event, "main"))
    with pytest.raises(PmuError, match="fetch-depth: 0"):
        base_of(hosting.github("push", {"before": "1" * 40}, "main"))
    with pytest.raises(PmuError, match="incomplete"):
        find_job({"GITHUB_ACTIONS": "true"})


def test_a_branch_or_tag_that_is_named_is_fetched(hosting, commits):
    hosting.git("tag", "-m", "A release", "v1", commits["first"])
    job = hosting.github("workflow_dispatch", {}, "work")
    assert fetched(job.path, "origin/main") == fetched(job.path, "main") == commits["tip"]
    assert fetched(job.path, "merge-base:v1") == f"merge-base:{commits['first']}"
    assert fetched(job.path, "mistyped") == "mistyped"
