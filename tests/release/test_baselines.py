"""The earlier releases themselves, exported from git, beside today's code."""

import compileall
import json
import shlex
import subprocess
import sys

import pytest

from pytest_pmu.model import Frame, Line, Note, Profile, Status
from tests.release.test_sessions import within
from tests.sessions.builders import measured, saved
from tests.support.needs import ROOT

RELEASES = ("eb4f314", "15ec570")
pytestmark = pytest.mark.needs("git")

LIBRARY = """
    def work(size):
        return sum(number * number for number in range(size))

    def body(): work(5000)
    def block(): work(5000)
    def call(): work(5000)
"""
SLOWER = LIBRARY.replace("body(): work(5000)", "body(): work(7000)")
TESTS = """
    import pytest
    import library

    @pytest.mark.pmu
    def test_body(): library.body()

    def test_block(pmu):
        with pmu.measure(): library.block()

    def test_call(pmu): pmu(library.call)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", request.param, "pytest_pmu"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {request.param}, which this copy of the project lacks")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)  # or it is compiled under valgrind
    return folder


def record_with(release, project, monkeypatch, *options):
    """Also checks that today's code shows all that the release shows of the file."""
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.write(
        "conftest.py", "import pytest_pmu\ndef pytest_pmu_machine(): return {'by': pytest_pmu.__file__}"
    )
    with monkeypatch.context() as patch:
        patch.setitem(project.env, "PYTHONPATH", str(release))
        project.pytest(*options, "--pmu-record=base.pmu").expect(0, passed=3)
        shown = json.loads(project.command("show", "base.pmu", "--format=json").expect(0).out)
    assert shown["machine"]["by"].startswith(str(release))
    assert within(shown, json.loads(project.command("show", "base.pmu", "--format=json").out)) == shown


def verdicts(project, status, *options):
    project.pytest(*options, "--pmu-compare", "base.pmu", "--pmu-report=report.json").expect(status)
    rows = json.loads(project.read("report.json"))["rows"]
    return [row["verdict"] for row in rows if row["name"] in ("instructions", "bytecodes")]


@pytest.mark.slow
def test_a_baseline_of_bytecodes_still_gates(project, release, monkeypatch):
    record_with(release, project, monkeypatch, "--pmu-backend=python")
    assert verdicts(project, 0, "--pmu-backend=python") == ["unchanged"] * 3
    project.write("library.py", SLOWER)
    assert verdicts(project, 1, "--pmu-backend=python") == ["regressed", "unchanged", "unchanged"]


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_a_baseline_of_valgrind_fails_with_the_command_that_records_it_again(project, release, monkeypatch):
    record_with(release, project, monkeypatch, "--pmu-backend=valgrind")
    assert verdicts(project, 1, "--pmu-backend=valgrind") == ["not-comparable"] * 3
    (advice,) = json.loads(project.read("report.json"))["warnings"]
    project.command("diff", "base.pmu", ".pmu/0001.pmu").expect(1).says(advice)
    command = shlex.split(advice.partition("options: ")[2])
    project.run(sys.executable, "-m", *command, "-p", "pmu", "--pmu-backend=valgrind").expect(0, passed=3)
    project.write("library.py", SLOWER)
    assert verdicts(project, 1, "--pmu-backend=valgrind") == ["regressed", "unchanged", "unchanged"]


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
