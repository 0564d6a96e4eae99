"""The hooks of plugin/hookspecs.py, implemented in a conftest.py."""

import json

import pytest

CONFTEST = """
    import json, os

    def note(hook, value):
        with open(f"{hook}.jsonl", "a") as file:
            print(json.dumps(value), file=file)

    def pytest_pmu_metrics(config):
        return {"per_item": "bytecodes / 1000", "overruled": "bytecodes"}

    def pytest_pmu_machine(config):
        return {"runner": os.environ["RUNNER"]}

    def pytest_pmu_measured(config, measurement):
        note("measured", measurement)

    def pytest_pmu_compared(config, comparison):
        note("compared", comparison)
"""

SUITE = """
    import os, pytest

    def work():
        for _ in range(int(os.environ.get("ITEMS", 1000))):
            pass

    @pytest.mark.pmu("per_item < 10", metrics="overruled")
    def test_body():
        work()

    @pytest.mark.pmu(events="bytecodes")
    def test_regions(pmu):
        pmu(work)
        assert 1 < pmu.counts["per_item"] < 10
        pmu.run(lambda: 0, name="int")
"""


@pytest.fixture
def hooked(project):
    project.write("pytest.ini", "[pytest]\npmu_backend = python\npmu_metrics = overruled = 2 * bytecodes\n")
    project.write("conftest.py", CONFTEST)
    project.write("test_it.py", SUITE)
    project.env["RUNNER"] = "large"
    return project


def told(project, hook):
    return [json.loads(line) for line in project.read(f"{hook}.jsonl").splitlines()]


def figures(measurements):
    return sorted((each["test"], each["region"] or "", each["values"]) for each in measurements)


@pytest.mark.parametrize(
    "workers", [(), pytest.param(("-p", "xdist", "-n2"), marks=pytest.mark.slow)], ids=["serial", "xdist"]
)
@pytest.mark.slow
def test_each_hook_acts_once_while_recording_and_comparing(hooked, workers):
    if workers:
        pytest.importorskip("xdist")
    hooked.pytest("--pmu-record=base.pmu", *workers).expect(0, passed=2)
    session = json.loads(hooked.command("show", "base.pmu", "--format", "json").out)
    assert session["machine"]["runner"] == "large"
    assert figures(told(hooked, "measured")) == figures(session["measurements"])
    assert told(hooked, "measured")[0].keys() == session["measurements"][0].keys()
    body = figures(session["measurements"])[0][2]
    assert (body["per_item"], body["overruled"]) == (body["bytecodes"] / 1000, 2 * body["bytecodes"])
    assert not (hooked.path / "compared.jsonl").exists()

    hooked.env.update(ITEMS="1100", RUNNER="small")
    hooked.pytest("--pmu-compare=base.pmu", "--pmu-report=diff.json", *workers).expect(1, failed=2)
    (comparison,) = told(hooked, "compared")
    assert comparison == json.loads(hooked.read("diff.json"))
    assert [row["verdict"] for row in comparison["rows"]].count("regressed") == 2


def test_a_plain_run_tells_of_its_measurements_too(hooked):
    hooked.pytest().expect(0, passed=2)
    assert [each["region"] for each in told(hooked, "measured")] == [None, "work", "int"]


@pytest.mark.parametrize(
    ("hook", "result", "words"),
    [
        ("metrics", "['a = 1']", "pytest_pmu_metrics must return a dict"),
        ("metrics", "{'a': 'bytecodes +'}", "bytecodes +"),
        ("metrics", "{'a': 3}", "formula"),
        ("machine", "{'a': object()}", "pytest_pmu_machine must return a dict that fits in JSON"),
    ],
)
def test_a_bad_answer_is_one_clear_error(project, hook, result, words):
    project.write("pytest.ini", "[pytest]\npmu_backend = python")
    project.write("conftest.py", f"def pytest_pmu_{hook}(): return {result}")
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu('bytecodes < 9')\ndef test_it(): pass")
    run = project.pytest("--pmu-record=base.pmu").expect(pytest.ExitCode.USAGE_ERROR).says(words)
    assert "Traceback" not in run.out
    assert not (project.path / "base.pmu").exists()
