"""Release 0.1.0 itself, exported from git, beside today's code."""

import compileall
import json
import subprocess

import pytest

from pytest_pmu.model import Frame, Line, Note, Profile, Status
from tests.sessions.builders import measured, saved
from tests.support.needs import ROOT

RELEASE = "eb4f314"
pytestmark = pytest.mark.needs("git")

LIBRARY = """
    def work(size):
        return sum(number * number for number in range(size))

    def body(): work(5000)
    def block(): work(5000)
    def call(): work(5000)
"""
TESTS = """
    import pytest
    import library

    @pytest.mark.pmu
    def test_body(): library.body()

    def test_block(pmu):
        with pmu.measure(): library.block()

    def test_call(pmu): pmu(library.call)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE, "pytest_pmu"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE}, which this copy of the project lacks")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)  # or it is compiled under valgrind
    return folder


@pytest.mark.parametrize("backend", ["python", pytest.param("valgrind", marks=pytest.mark.needs("valgrind"))])
def test_a_baseline_of_the_release_still_gates(project, release, monkeypatch, backend):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.write(
        "conftest.py", "import pytest_pmu\ndef pytest_pmu_machine(): return {'by': pytest_pmu.__file__}"
    )
    with monkeypatch.context() as patch:
        patch.setitem(project.env, "PYTHONPATH", str(release))
        project.pytest(f"--pmu-backend={backend}", "--pmu-record=base.jsonl").expect(0, passed=3)

    def verdicts(status):
        options = (f"--pmu-backend={backend}", "--pmu-compare=base.jsonl", "--pmu-report=report.json")
        project.pytest(*options).expect(status)
        report = json.loads(project.read("report.json"))
        assert report["base"]["machine"]["by"].startswith(str(release))
        assert not report["new"]["machine"]["by"].startswith(str(release))
        return [row["verdict"] for row in report["rows"]]

    assert verdicts(0) == ["unchanged"] * 3
    project.write("library.py", LIBRARY.replace("body(): work(5000)", "body(): work(5500)"))
    assert verdicts(1) == ["regressed", "unchanged", "unchanged"]


@pytest.mark.parametrize("name", ["s.pmu", "s.jsonl"])
def test_the_release_passes_over_what_format_1_has_gained(project, release, name):
    frame = Frame("f", "", "f.py", 1, True)
    profiles = (Profile("instructions", {(frame,): 9}, lines={("f", "f.py"): (Line(2, 9, 9, 7, "g()"),)}),)
    notes = (Note("code", "text"),)
    measurement = measured("a", notes=notes, preceded_by="9f", lazy_imports=True, profiles=profiles)
    additions = {
        "statuses": {"b": Status("failed", "why")},
        "strict": True,
        "errors": (Note("code", "text"),),
    }
    saved(project.path / name, measurement, **additions)
    project.env["PYTHONPATH"] = str(release)
    (shown,) = project.measurements(name)
    assert (shown["values"], shown["notes"]) == ({"instructions": 1000}, ["text"])
