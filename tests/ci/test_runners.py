"""What real runners do: containers, shallow submodules, merge queues and trains, and caches."""

import os
import shutil

import pytest

from pytest_pmu.against.export import export
from pytest_pmu.ci.acceptances import accepting_lines
from pytest_pmu.ci.base import fetch_history, find_base
from pytest_pmu.ci.job import find_job
from pytest_pmu.ci.submodules import fetch_submodules
from pytest_pmu.errors import PmuError
from tests.ci.runner import run_step, shelf, verdicts
from tests.sessions.repository import Repository
from tests.support.project import Project

pytestmark = pytest.mark.needs("git")

GATE = "Compare with the base"
IN_COMMIT, IN_DESCRIPTION = "test_work +50%", "test_work syscalls=+15"


@pytest.fixture
def slower(hosting, origin):
    """The branch `slower` accepts its cost in a commit. Meanwhile main has moved on."""
    hosting.commit("Start")
    hosting.git("switch", "-c", "slower")
    origin.write("shelf.py", shelf(130))
    hosting.commit("Count further")
    head = hosting.commit(f"Accept it\n\nPmu-Accept: {IN_COMMIT}")
    hosting.git("switch", "main")
    origin.write("README", "Words.")
    hosting.commit("Add words")
    return head


def queued(hosting, way):
    """The branch `queue`: `slower` on top of another change that waits. Gives that change's commit."""
    git = hosting.git
    git("switch", "-c", "ahead", "main")
    hosting.origin.write("AHEAD", "")
    ahead = hosting.commit("The change ahead")
    git("switch", "-c", "rewritten", "slower" if "rebase" in way else "ahead")
    if "rebase" in way:
        git("rebase", "ahead")
    else:
        git("merge", "--squash", "slower")
        hosting.commit("The title")
    git("switch", "-c", "queue", "ahead")
    git("merge", "--no-ff" if "merge" in way else "--ff-only", "-m", "Merge", "rewritten")
    return ahead


def train(hosting, way):
    ahead = queued(hosting, way)
    job = hosting.merge_request("slower", ref="queue")
    job.env.update(
        CI_MERGE_REQUEST_EVENT_TYPE="merge_train",
        CI_MERGE_REQUEST_TARGET_BRANCH_SHA=ahead,
        CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=hosting.git("rev-parse", "slower"),
    )
    return job, ahead


def understood(job, token):
    """Its base, the lines that pytest is given, and the warnings."""
    fetch_history(job.path)
    found, warnings = find_job(job.env), []
    base = find_base(job.path, found)
    return base, accepting_lines(job.path, found, base, token, warnings.append), warnings


@pytest.mark.parametrize("way", ["squash", "rebase", "squash and merge", "rebase and merge"])
def test_a_merge_train_is_compared_with_the_change_ahead_and_keeps_its_lines(hosting, slower, way):
    job, ahead = train(hosting, way)
    assert understood(job, "") == (ahead, [IN_COMMIT], [])


@pytest.mark.slow
def test_a_merge_train_that_squashes_gets_a_verdict(hosting, slower):
    job, _ = train(hosting, "squash")
    job.command("ci").expect(0).says("does not get a protected variable")
    assert verdicts(job.path / "pmu-report") == {"accepted"}


def test_a_merge_queue_and_the_push_after_it_have_the_lines_of_the_pull_request(hosting, slower, api):
    ahead = queued(hosting, "squash")
    request = {"body": f"Pmu-Accept: {IN_DESCRIPTION}", "head": {"sha": slower}, "merged_at": "today"}
    group = {"base_sha": ahead, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{ahead}"}
    job = hosting.github("merge_group", {"merge_group": group}, "queue")
    _, lines, (warning,) = understood(job, "workflow")
    assert not lines and "do not count, since the API answered 404" in warning
    api.documents["/repos/owner/shelf/pulls/7"] = request
    assert understood(job, "workflow") == (ahead, [IN_DESCRIPTION, IN_COMMIT], [])

    before = hosting.git("rev-parse", "main")
    hosting.git("branch", "--force", "main", "queue")
    still_open = {**request, "body": "Pmu-Accept: :: +900%", "merged_at": None}
    api.documents[f"/repos/owner/shelf/commits/{ahead}/pulls"] = [still_open]
    api.documents[f"/repos/owner/shelf/commits/{hosting.git('rev-parse', 'main')}/pulls"] = [request]
    job = hosting.github("push", {"before": before}, "main")
    assert understood(job, "workflow") == (before, [IN_DESCRIPTION, IN_COMMIT], [])


def test_a_description_that_gitlab_has_cut_is_read_whole_or_the_job_says_so(hosting, slower, api):
    whole = f"Pmu-Accept: early +1%\n{'.' * 2600}\nPmu-Accept: {IN_DESCRIPTION}"
    api.documents["/projects/9/merge_requests/1"] = {"description": whole}
    job = hosting.merge_request("slower")
    job.env.update(CI_MERGE_REQUEST_DESCRIPTION=whole[:-1], CI_MERGE_REQUEST_DESCRIPTION_IS_TRUNCATED="true")
    assert understood(job, "personal")[1:] == (["early +1%", IN_DESCRIPTION], [])
    for token in ("", "expired"):
        _, lines, (warning,) = understood(job, token)
        assert lines == ["early +1%"] and "first 2,700 characters" in warning


@pytest.mark.slow
def test_a_push_leaves_a_cache_that_the_next_pull_request_uses(hosting, origin, api, tmp_path):
    before = hosting.commit("Start")
    origin.write("README", "Words.")
    api.documents[f"/repos/owner/shelf/commits/{hosting.commit('Add words')}/pulls"] = []
    job = hosting.github("push", {"before": before}, "main")
    run_step(GATE, job, install="none").expect(0)
    shutil.copytree(job.path / ".pmu/cache", tmp_path / "cache")
    hosting.git("switch", "-c", "next")
    origin.write("shelf.py", shelf(100).replace("total", "count"))
    hosting.commit("Rename a variable")
    job = hosting.pull_request("next")
    shutil.copytree(tmp_path / "cache", job.path / ".pmu/cache")
    run_step(GATE, job, install="none").expect(0).says("the cache confirmed 2 of 2")


class Submodules:
    """The hosted repository has `vendor`, which has `inner`. Each has the number of its state in a file."""

    def __init__(self, hosting, folder):
        self._hosting = hosting
        self.settings = folder / "gitconfig"
        self.settings.write_text('[protocol "file"]\nallow = always\n')
        projects = [Project(folder / name) for name in ("inner", "vendor")]
        self._write = projects[0].write
        self.inner, self.vendor = map(Repository, projects)
        for each in (*projects, hosting.origin):
            each.env["GIT_CONFIG_GLOBAL"] = str(self.settings)
        self.inner.commit("Start")
        self.vendor.git("submodule", "add", "../inner", "inner")
        self.vendor.commit("Start")
        hosting.git("submodule", "add", "../vendor", "vendor")
        self.base = self.move(100)
        hosting.git("switch", "-c", "work")

    def move(self, steps):
        self._write("steps.py", f"STEPS = {steps}")
        self.inner.commit("Move")
        self.vendor.git("submodule", "update", "--remote")
        self.vendor.commit("Move")
        self._hosting.git("submodule", "update", "--remote")
        return self._hosting.commit("Move")

    def job(self):
        job = self._hosting.pull_request("work")
        job.run("git", "submodule", "update", "--init", "--recursive", "--depth=1").expect(0)
        return job


@pytest.mark.parametrize("change", ["moved", "removed", "renamed"])
def test_the_bases_submodules_are_fetched(hosting, origin, tmp_path, monkeypatch, change):
    submodules = Submodules(hosting, tmp_path)
    submodules.move(130)
    if change != "moved":
        hosting.git(*(("rm", "vendor") if change == "removed" else ("mv", "vendor", "other")))
        hosting.commit(change)
    job = submodules.job()
    fetch_history(job.path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    with pytest.raises(PmuError, match=r"the base has the submodule vendor at .* `submodules: recursive`"):
        fetch_submodules(job.path, submodules.base)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(submodules.settings))
    fetch_submodules(job.path, submodules.base)
    export(job.path, submodules.base, tmp_path / "base")
    assert (tmp_path / "base/vendor/inner/steps.py").read_text() == "STEPS = 100"


@pytest.mark.slow
def test_a_container_job_gets_a_verdict_on_a_moved_submodule(hosting, origin, tmp_path):
    origin.write("shelf.py", shelf("STEPS", top="from vendor.inner.steps import STEPS\n"))
    submodules = Submodules(hosting, tmp_path)
    submodules.move(130)
    job = submodules.job()
    if os.geteuid() == 0:  # no other user can give files away
        job.run("chown", "-R", "1001:1001", ".").expect(0)
        assert "dubious ownership" in job.run("git", "status").out
    for _ in range(2):
        run_step("Let git read the checkout", job).expect(0)
    assert submodules.settings.read_text().count("directory") == (0 if os.geteuid() else 3)
    run_step(GATE, job, install="none").expect(1)
    assert verdicts(hosting.temporary / "pmu-report") == {"regressed"}
