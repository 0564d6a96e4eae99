"""The examples, run as their README says."""

import re
import shutil
import sys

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


@pytest.mark.slow
def test_every_example_that_can_run_here_is_recorded_and_passes_its_gate(examples):
    examples.pytest("examples", "--pmu-record=base.pmu").expect(0)
    examples.pytest("examples", "--pmu-compare=base.pmu").expect(0).says("Gate passed")

    measured = {measurement["test"].split("/")[0] for measurement in examples.measurements("base.pmu")}
    assert measured >= {folder for folder, things in NEEDS.items() if not any(map(why_missing, things))}
    assert {file.parent.name for file in EXAMPLES.glob("*/test_*.py")} == NEEDS.keys()


@pytest.mark.slow
def test_without_any_program_the_others_skip_and_bytecodes_are_still_gated(examples):
    examples.env["PATH"] = str(examples.path)
    examples.pytest("examples", "--pmu-record=base.pmu").expect(0)
    result = examples.pytest("examples", "--pmu-compare=base.pmu").expect(0)
    assert result.outcomes["skipped"] >= 4
    result.says("Gate passed", "test_tokenize", "SKIPPED", "needs cc", "needs valgrind")


@pytest.mark.slow
def test_a_tenth_more_work_in_the_library_fails_its_gate(examples):
    tests = "examples/python_library/test_wordindex_bytecodes.py"
    examples.pytest(tests, "--pmu-record=base.pmu").expect(0, passed=2)
    edit(
        examples,
        "examples/python_library/wordindex.py",
        "    return words\n",
        "    for word in words[::4]:\n        word.lower()\n    return words\n",
    )
    result = examples.pytest(tests, "--pmu-compare=base.pmu", "-k", "test_tokenize")
    result.expect(1, failed=1).says("wordindex.py")
    assert 7 < float(re.search(r"bytecodes rose ([\d.]+)%", result.out)[1]) < 13


@pytest.mark.needs("perf_event")
def test_a_server_that_stops_streaming_breaks_its_bound(examples):
    server = "examples/server/download_server.py"
    # In small pieces, which huge pages cannot hide.
    hoard = "self.wfile.writelines([bytearray(each) for each in iter(lambda: file.read(400), b'')])"
    edit(examples, server, "shutil.copyfileobj(file, self.wfile, 16_384)", hoard)
    examples.pytest("examples/server").expect(1, failed=1).says("page-faults < 200")


def test_the_demo_says_what_to_install(examples):
    examples.env["PATH"] = str(examples.path)
    result = examples.run(sys.executable, "examples/demo.py").expect(2)
    result.says("needs valgrind and a C compiler", "apt-get install valgrind gcc libc6-dev")


@pytest.mark.slow
def test_the_demo_fails_where_it_cannot_show_what_it_claims(examples):
    """On the python back end, the planted regressions are not in the figures that the demo looks for."""
    for name in ("valgrind", "cc"):
        examples.write(name, "#!/bin/sh\nexit 1\n").chmod(0o755)
    examples.env.update(PATH=str(examples.path), PYTEST_ADDOPTS="--pmu-backend=python")
    edit(examples, "examples/python_library/test_wordindex.py", '("instructions < 5M")', "")
    result = examples.run(sys.executable, "examples/demo.py").expect(1)
    result.says("yes the unchanged code passed", "NO test_tokenize regressed in instructions")
