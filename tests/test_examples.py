"""The examples, run as their README says."""

import re
import shutil

import pytest

from tests.support.needs import ROOT, why_missing

EXAMPLES = ROOT / "examples"
NEEDS = {
    "python_library": (),
    "c_library": ("cc", "valgrind"),
    "command_line": ("valgrind",),
    "server": ("perf_event",),
    "cache": ("valgrind",),
}


@pytest.fixture
def examples(project):
    shutil.copytree(EXAMPLES, project.path / "examples", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    return project


def edit(project, name, old, new):
    text = project.read(name)
    assert text.count(old) == 1
    project.write(name, text.replace(old, new))


def test_every_example_that_can_run_here_is_recorded_and_passes_its_gate(examples):
    examples.pytest("examples", "--pmu-record=base.pmu").expect(0)
    examples.pytest("examples", "--pmu-compare=base.pmu").expect(0).says("Gate passed")

    measured = {measurement["test"].split("/")[0] for measurement in examples.measurements("base.pmu")}
    assert measured >= {folder for folder, things in NEEDS.items() if not any(map(why_missing, things))}
    assert {file.parent.name for file in EXAMPLES.glob("*/test_*.py")} == NEEDS.keys()


def test_without_any_program_the_others_skip_and_the_python_library_is_still_gated(examples):
    examples.env["PATH"] = str(examples.path)
    examples.pytest("examples", "--pmu-record=base.pmu").expect(0)
    result = examples.pytest("examples", "--pmu-compare=base.pmu").expect(0)
    assert result.outcomes["skipped"] >= 4
    result.says("Gate passed", "test_tokenize", "SKIPPED", "needs cc", "needs valgrind")


def test_a_tenth_more_work_in_the_library_fails_its_gate(examples):
    examples.pytest("examples/python_library", "--pmu-record=base.pmu").expect(0, passed=3)
    edit(
        examples,
        "examples/python_library/wordindex.py",
        "    return words\n",
        "    for word in words[::4]:\n        word.lower()\n    return words\n",
    )
    result = examples.pytest("examples/python_library", "--pmu-compare=base.pmu", "-k", "test_tokenize")
    result.expect(1, failed=1).says("wordindex.py")
    assert 7 < float(re.search(r"bytecodes rose ([\d.]+)%", result.out)[1]) < 13


@pytest.mark.needs("perf_event")
def test_a_server_that_stops_streaming_breaks_its_bound(examples):
    server = "examples/server/download_server.py"
    # In small pieces, which huge pages cannot hide.
    hoard = "self.wfile.writelines([bytearray(each) for each in iter(lambda: file.read(400), b'')])"
    edit(examples, server, "shutil.copyfileobj(file, self.wfile, 16_384)", hoard)
    examples.pytest("examples/server").expect(1, failed=1).says("page-faults < 200")
