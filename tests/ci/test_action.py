"""action.yml and the example workflows, run by the commands in their files."""

import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.ci.hosting import obeyed
from tests.plugin.against.library import BORROWED
from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("git")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}
EXAMPLES = ROOT / "examples" / "ci"
SETTINGS = "[pytest]\naddopts = -p pmu\npmu_backend = python\npmu_events = bytecodes\n"
TESTS = """
    import os, pytest, shelf

    assert "PMU_TOKEN" not in os.environ

    @pytest.mark.pmu
    @pytest.mark.parametrize("name", ["plain", "@octocat, 100% ##[error]x $(y)"])
    def test_work(name):
        shelf.work()
"""


def shelf(steps, *, top="", bottom=""):
    return f"{top}def work():\n    total = 0\n    sum(n for n in range({steps}))\n{bottom}"


def run_step(name, job, **inputs):
    """A step's script, with its variables filled in as the runner would."""
    given = {key: each["default"] for key, each in ACTION["inputs"].items()} | {"token": "workflow"} | inputs
    step, before = STEPS[name], job.env
    variables = {
        key: re.sub(r"\$\{\{ inputs\.([\w-]+) }}", lambda found: given[found[1]], value)
        for key, value in step["env"].items()
    }
    job.env = before | variables | {"GITHUB_ACTION_PATH": str(ROOT)}
    result = job.run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"])
    job.env = before
    return result


def write_wheel(folder, version, steps):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"glue-{version}-py3-none-any.whl", "w") as wheel:
        info = f"glue-{version}.dist-info"
        wheel.writestr("glue.py", f"def stick():\n    for _ in range({steps}):\n        pass\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: glue\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def verdicts(folder):
    rows = json.loads((folder / "pmu.json").read_text())["rows"]
    return {row["verdict"] for row in rows if row["name"] == "bytecodes"}


def outside_code(markdown):
    """The text that GitHub would search for mentions."""
    tokens = MarkdownIt().enable("table").parse(markdown)
    inline = (child for token in tokens for child in token.children or ())
    return " ".join(each.content for each in (*tokens, *inline) if each.type in ("text", "html_block"))


@pytest.fixture
def origin(hosting, tmp_path):
    """With no index, the suite's own packages stand in for those that pip would download."""
    project = hosting.origin
    (tmp_path / "tmp").mkdir()
    project.env.update(
        PATH=f"{Path(sys.executable).parent}:{project.env['PATH']}",
        TMPDIR=str(tmp_path / "tmp"),
        PIP_NO_INDEX="1",
        PIP_FIND_LINKS=str(tmp_path / "wheels"),
        PIP_NO_BUILD_ISOLATION="0",  # pip's 0 means yes
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    project.write("pytest.ini", SETTINGS)
    project.write(".gitignore", "__pycache__\n")
    project.write("tests/test_shelf.py", TESTS)
    project.write("shelf.py", shelf(100))
    return project


@pytest.mark.slow
def test_a_repositorys_life(hosting, origin, api, tmp_path):
    git, reports, kept = hosting.git, hosting.temporary / "pmu-report", tmp_path / "cache"
    cache = STEPS["Keep the base's results"]["with"]["path"].replace("${{ inputs.working-directory }}", ".")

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
    write_wheel(tmp_path / "wheels", "2", 100)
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

    # A slower dependency.
    git("switch", "-c", "bump", "main")
    origin.write("requirements.txt", "glue==2\n")
    hosting.commit("Bump glue")
    gate(hosting.pull_request("bump", 4), dependencies=ACTION["inputs"]["dependencies"]["default"]).expect(1)
    assert verdicts(reports) == {"regressed"}
    assert "glue" in api.bodies(4)[0]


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
    (script,), artifacts = settings["script"], settings["artifacts"]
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


def test_the_default_install_follows_a_uv_lock(project, tmp_path):
    write_wheel(tmp_path / "wheels", "1", 10)
    project.write("pyproject.toml", '[project]\nname = "shelf"\nversion = "1"\ndependencies = ["glue"]\n')
    project.env.update(
        PATH=f"{Path(sys.executable).parent}:{project.env['PATH']}",
        UV_OFFLINE="1",
        UV_CACHE_DIR=str(tmp_path / "uv"),
        UV_PYTHON=sys.executable,
        UV_PROJECT_ENVIRONMENT=str(tmp_path / "environment"),
    )
    project.run("uv", "lock", "--no-index", "--find-links", tmp_path / "wheels").expect(0)
    write_wheel(tmp_path / "wheels", "2", 10)
    project.run("sh", ROOT / "action" / "install.sh").expect(0)
    assert [each.name for each in tmp_path.glob("environment/lib/*/*/glue-*")] == ["glue-1.dist-info"]


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"pyproject.toml": "[tool.ruff]"}, ["pytest"]),
        ({"requirements-dev.txt": "glue"}, ["--requirement=requirements-dev.txt"]),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = ['glue']"}, ["glue", "--editable", "."]),
        (
            {
                "pyproject.toml": "[dependency-groups]\ndev = ['mypy']\nmy_base = ['glue; os_name > \"a\"']\n"
                "Tests = ['tape', {include-group = 'My-base'}]"
            },
            ["tape", 'glue; os_name > "a"'],
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntests = []\ndocs = []"},
            ["--editable", ".[tests]"],
        ),
        ({"pyproject.toml": "[build-system]\n[tool.poetry.extras]\ntest = []"}, ["--editable", ".[test]"]),
        (
            {"pyproject.toml": "[project]\ndynamic = ['optional-dependencies']"},
            ["--editable", ".[test,tests]"],
        ),
        ({"setup.py": "setup()"}, ["--editable", "."]),
        ({"setup.py": "setup(extras_require=read())"}, ["--editable", ".[test,tests]"]),
    ],
)
def test_the_default_install_asks_pip_for_what_the_project_declares(project, tmp_path, files, wanted):
    for name, text in files.items():
        project.write(name, text)
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "pip").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tools / "pip").chmod(0o755)
    project.env["PATH"] = f"{tools}:{Path(sys.executable).parent}:{project.env['PATH']}"
    result = project.run("sh", ROOT / "action" / "install.sh").expect(0)
    assert result.out.splitlines() == ["install", "--quiet", *wanted]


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
