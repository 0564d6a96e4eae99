"""action.yml and the example workflows, run by the commands in their files."""

import json
import re
import shlex
import shutil
import zipfile

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.ci.hosting import obeyed
from tests.ci.runner import ACTION, STEPS, TESTS, run_step, shelf, verdicts
from tests.plugin.against.library import BORROWED
from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("git")

EXAMPLES = ROOT / "examples" / "ci"


def write_wheel(folder, version, steps):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"glue-{version}-py3-none-any.whl", "w") as wheel:
        info = f"glue-{version}.dist-info"
        wheel.writestr("glue.py", f"def stick():\n    for _ in range({steps}):\n        pass\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: glue\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def outside_code(markdown):
    """The text that GitHub would search for mentions."""
    tokens = MarkdownIt().enable("table").parse(markdown)
    inline = (child for token in tokens for child in token.children or ())
    return " ".join(each.content for each in (*tokens, *inline) if each.type in ("text", "html_block"))


@pytest.mark.slow
def test_a_repositorys_life(hosting, origin, api, tmp_path):
    git, reports, kept = hosting.git, hosting.temporary / "pmu-report", tmp_path / "cache"
    cache = STEPS["Keep the base's results"]["with"]["path"].removeprefix("**/")

    def edit(steps, top=""):
        origin.write("shelf.py", shelf(steps, top=f"{top}import glue\n\n\n", bottom="    glue.stick()\n"))

    def gate(job, **inputs):
        if kept.exists():
            shutil.copytree(kept, job.path / cache)
        result = run_step("Compare with the base", job, **{"dependencies": "false"} | inputs)
        if (job.path / cache).exists():
            shutil.copytree(job.path / cache, kept, dirs_exist_ok=True)
        return result

    write_wheel(tmp_path / "wheels", "1", 10)
    origin.env["PYTHONPATH"] = ":".join(BORROWED)
    origin.write("requirements.txt", "glue==1\n")
    edit(100)
    hosting.commit("Start")

    # A clean pull request.
    git("switch", "-c", "docs")
    origin.write("README", "Words.")
    hosting.commit("Add words")
    job = hosting.pull_request("docs", 1)
    run_step("Install the project and pytest-pmu", job).expect(0)
    assert obeyed(gate(job).expect(0).out) == []
    assert verdicts(reports) == {"unchanged"}
    assert hosting.summary().strip() in api.bodies(1)[0]

    # A regression. Meanwhile main moves its line down, so the trial merge numbers it otherwise.
    git("switch", "-c", "slower", "main")
    edit(130)
    hosting.commit("Count further")
    git("switch", "main")
    edit(100, top="# A remark.\n")
    hosting.commit("Add a remark")
    git("switch", "slower")
    ((level, place, text),) = obeyed(gate(hosting.pull_request("slower", 2)).expect(1).out)
    assert (level, place["file"], place["line"]) == ("error", "shelf.py", "4")
    assert "test_work[@octocat, 100% ##[error]x $(y)]" in text
    assert verdicts(reports) == {"regressed"} and (reports / "pmu.html").is_file()
    (comment,) = api.bodies(2)
    assert "@octocat" in comment and "@octocat" not in outside_code(comment)

    # Its acceptance, pasted from the comment. The base is the same, and is not measured again.
    lines = sorted(set(re.findall("(?m)^Pmu-Accept: .*", comment)))
    accepting = hosting.commit("Accept the cost\n\n" + "\n".join(lines))
    result = gate(hosting.pull_request("slower", 2)).expect(0)
    assert [level for level, _, _ in obeyed(result.out)] == ["notice"]
    assert verdicts(reports) == {"accepted"}
    result.says("from the cache")
    (comment,) = api.bodies(2)
    assert "accepted" in comment and accepting[:7] in comment

    # It is squashed, and the branch goes on with a smaller regression than was accepted. It is now a fork's.
    git("switch", "main")
    git("merge", "--squash", "slower")
    hosting.commit("Count further (#2)")
    git("switch", "slower")
    git("merge", "main", "-m", "Merge main")
    edit(150, top="# A remark.\n")
    hosting.commit("Count further still")
    result = gate(hosting.pull_request("slower", 3, fork=True), token="read-only").expect(1)
    assert [level for level, _, _ in obeyed(result.out)] == ["error", "notice"]
    assert verdicts(reports) == {"regressed"} and "regressed" in hosting.summary()
    assert api.bodies(3) == []


@pytest.mark.slow
def test_a_run_with_no_answer_replaces_a_green_comment_and_the_description_stays_text(hosting, origin, api):
    hosting.commit("Start")
    hosting.git("switch", "-c", "slower")
    origin.write("shelf.py", shelf(130))
    hosting.commit("Count further")
    body = "<!--\r\nPmu-Accept: PATTERN +N%\r\n-->\r\nWhy.\r\nPmu-Accept: test_work +50%\r\n"
    run_step("Compare with the base", hosting.pull_request("slower", body=body), install="none").expect(0)
    assert verdicts(hosting.temporary / "pmu-report") == {"accepted"}

    job = hosting.pull_request("slower", body="Pmu-Accept: ::error::``` @octocat $(touch ran)")
    result = run_step("Compare with the base", job, install="none", against="HEAD~").expect(2)
    assert obeyed(result.out) == [] and not (job.path / "ran").exists()
    (comment,) = api.bodies()
    assert "no answer" in comment and "malformed" in comment and "@octocat" not in outside_code(comment)
    assert not (hosting.temporary / "pmu-report" / "pmu.json").exists()

    # pytest passes, but nothing was measured.
    job = hosting.pull_request("slower")
    result = run_step("Compare with the base", job, install="none", args="--co", token="read-only").expect(2)
    ((level, _, text),) = obeyed(result.out)
    assert level == "warning" and "pull-requests: write" in text


@pytest.mark.slow
def test_gitlabs_job_fails_a_slower_merge_request_and_keeps_one_note(hosting, origin, api):
    settings = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["performance"]
    artifacts = settings["artifacts"]
    assert settings["script"] == ["pytest-pmu install", "pytest-pmu ci --install=auto"]
    script = "pytest-pmu ci"  # test_installing.py has the rest
    hosting.commit("Start")
    hosting.git("switch", "-c", "slower")
    origin.write("shelf.py", shelf(130))
    hosting.commit("Count further")
    job = hosting.merge_request("slower")
    job.env["PMU_TOKEN"] = "personal"
    job.run(*shlex.split(script)).expect(1)
    (finding,) = json.loads(job.read(artifacts["reports"]["codequality"]))
    assert finding["location"] == {"path": "shelf.py", "lines": {"begin": 1}}
    assert all((job.path / path).exists() for path in (*artifacts["paths"], *settings["cache"]["paths"]))
    assert "regressed" in api.bodies()[0]
    job.run(*shlex.split(script), "--against=nowhere").expect(2)
    (note,) = api.bodies()
    assert "no answer" in note


def test_every_action_that_is_used_is_pinned_by_its_commit():
    texts = (file.read_text() for file in (ROOT / "action.yml", EXAMPLES / "github-actions.yml"))
    used = [each for text in texts for each in re.findall(r"uses: (.*)", text) if "OWNER" not in each]
    assert used and not [each for each in used if not re.fullmatch(r"\S+@[0-9a-f]{40} # v[\d.]+", each)]


def test_the_example_runs_in_a_merge_queue_and_on_the_default_branch():
    events = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())[True]  # YAML reads `on` so
    assert events.keys() == {"pull_request", "merge_group", "push"}


def test_no_expression_is_written_into_a_script():
    assert not [name for name, step in STEPS.items() if "${{" in step.get("run", "")]


@pytest.mark.needs("actionlint")
def test_the_example_workflow_is_short_and_it_and_the_action_are_valid(project):
    example = (EXAMPLES / "github-actions.yml").read_text()
    assert len(example.splitlines()) <= 20
    project.run("git", "init").expect(0)
    project.write("action.yml", (ROOT / "action.yml").read_text())
    project.write(".github/workflows/example.yml", example)
    project.write(".github/workflows/local.yml", example.replace("OWNER/pytest-pmu@main", "./"))
    # actionlint reads an action's inputs but not its steps, so they are checked as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    jobs = {"gate": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}}
    project.write(
        ".github/workflows/steps.yml", yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
    )
    project.run("actionlint").expect(0)


@pytest.mark.slow
def test_a_project_without_a_marked_test_is_gated_with_its_suite(hosting, origin, api):
    origin.write("tests/test_shelf.py", TESTS.replace("@pytest.mark.pmu", ""))
    hosting.commit("Start")
    hosting.git("switch", "-c", "slower")
    origin.write("shelf.py", shelf(300))
    hosting.commit("Count further")
    result = hosting.pull_request("slower").command("ci", "--comment=never").expect(1)
    ((level, place, _),) = obeyed(result.out)
    assert (level, place["file"]) == ("error", "shelf.py")
    assert (
        hosting.summary().count("made 2 tests slower") == hosting.summary().count("Pmu-Accept: in work") == 1
    )


def test_a_threshold_of_coverage_fails_no_job_and_a_change_that_nothing_measured_gets_a_warning(
    hosting, origin
):
    settings = "addopts = -p pytest_cov --cov=shelf --cov-fail-under=100 "
    origin.write("pytest.ini", origin.read("pytest.ini").replace("addopts = ", settings))
    origin.write("shelf.py", shelf(100, top="def unused():\n    return 1\n"))
    hosting.commit("Start")
    hosting.git("switch", "-c", "edit")
    origin.write("shelf.py", shelf(100, top="def unused():\n    return 2\n"))
    hosting.commit("Return more")
    job = hosting.pull_request("edit")
    ((level, _, text),) = obeyed(job.command("ci", "--comment=never").expect(0).out)
    assert level == "warning" and "No test measured the changed code" in text
