"""The steps of action.yml as GitHub's runner would run them, and a small project to run them on."""

import json
import re

import yaml

from tests.support.needs import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}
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

    def filled(text):
        return re.sub(r"\$\{\{ inputs\.([\w-]+) }}", lambda found: given[found[1]], text)

    step, before = STEPS[name], job.env
    variables = {key: filled(value) for key, value in step.get("env", {}).items()}
    job.env = before | variables | {"GITHUB_ACTION_PATH": str(ROOT)}
    folder = filled(step.get("working-directory", "."))
    result = job.run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], cwd=folder)
    job.env = before
    return result


def run_action(job, **inputs):
    """Every script but that of apt-get. The result is the gate's."""
    *before, gate = (name for name, step in STEPS.items() if "run" in step and "valgrind" not in name)
    for name in before:
        run_step(name, job, **inputs).expect(0)
    return run_step(gate, job, **inputs)


def verdicts(folder):
    rows = json.loads((folder / "pmu.json").read_text())["rows"]
    return {row["verdict"] for row in rows if row["name"] == "bytecodes"}
