"""A recording keeps the figures of the tests that it leaves out."""

import shutil
from dataclasses import replace

import pytest

from pytest_pmu.sessions.keeping import as_baseline
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.storage import newest_passed
from pytest_pmu.sessions.writer import write_session
from tests.sessions.builders import capture_of, command
from tests.support.backends import LIBRARY
from tests.support.project import Project

SETTINGS = "[pytest]\npmu_backend = python\npmu_events = bytecodes\npmu_isolate = false\npythonpath = ."
FIRST = """
    import os, pytest
    from library import work

    @pytest.mark.pmu
    def test_one(): work(100)

    @pytest.mark.slow
    @pytest.mark.pmu
    @pytest.mark.skipif("SKIP" in os.environ, reason="not here")
    def test_two(): work(200)

    def test_plain(): work(400)
"""
SECOND = """
    import os, pytest
    from library import work

    if "SKIP" in os.environ:
        pytest.skip("not here", allow_module_level=True)

    @pytest.mark.pmu
    def test_three(): work(300)
"""
ONE, TWO, THREE = "a/test_a.py::test_one", "a/test_a.py::test_two", "b/test_b.py::test_three"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("keeping"))
    project.write("pytest.ini", f"{SETTINGS}\nmarkers = slow")
    project.write("library.py", LIBRARY)
    project.write("a/test_a.py", FIRST)
    project.write("b/test_b.py", SECOND)
    project.pytest("--pmu-record").expect(0, passed=4)
    session = read_session(project.path / ".pmu/0001.pmu")
    sampled = tuple(replace(each, capture=capture_of(each.test.encode())) for each in session.measurements)
    write_session(project.path / "base.pmu", replace(session, measurements=sampled))
    write_session(project.path / "base.jsonl", session)
    return project.path


@pytest.fixture
def recorded(project, original):
    shutil.copytree(original, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    return project


def split(path):
    """The tests that a session measured, and those that it kept."""
    session = read_session(path)
    return [each.test for each in session.measurements], [each.test for each in session.kept]


@pytest.mark.parametrize(
    ("arguments", "folder", "measured"),
    [
        ("-k one", ".", [ONE]),
        ("-m slow", ".", [TWO]),
        (f"--deselect {TWO} --ignore b", ".", [ONE]),
        (TWO, ".", [TWO]),
        ("", "b", [THREE]),
        ("--lf", ".", [THREE]),
        ("-p xdist -n 1 a -k one", ".", [ONE]),
    ],
)
def test_a_selection_renews_its_tests_and_keeps_the_others_whole(recorded, arguments, folder, measured):
    path = recorded.path / "base.pmu"
    recorded.write(".pytest_cache/v/cache/lastfailed", f'{{"{THREE}": true}}')
    before = {each.test: each for each in read_session(path).measurements}
    result = recorded.pytest(f"--pmu-record={path}", *arguments.split(), cwd=folder).expect(0)
    result.says("kept the earlier figures of 2 tests")
    assert "no longer gates" not in result.out
    assert split(path) == (measured, sorted(before.keys() - measured))
    for each in read_session(path).kept:
        assert each.profiles and each == before[each.test] and each.capture.load() == each.test.encode()


def test_kept_figures_gate_and_are_no_result_of_the_run(recorded):
    recorded.pytest("--pmu-record", "--pmu-compare", "--pmu-report=run.json", "-k", "one").expect(0)
    first, second = recorded.path / ".pmu/0001.pmu", recorded.path / ".pmu/0002.pmu"
    assert TWO not in recorded.read("run.json")
    tests = command("diff", first, second, "--format=json").json["tests"]
    assert (tests["compared"], tests["deselected"]) == (1, 2)
    assert command("diff", second, first, "--format=json").json["tests"]["compared"] == 3
    series = command("history", first.parent, "--format=json").json["series"]
    assert {each["test"] for each in series if each["values"][1] is not None} == {ONE}
    assert "with 2 tests kept from other runs" in command("show", second).out
    accepted = command("accept", first, second, "-k", "", "--prune", "--format=json").json
    assert accepted == {"accepted": [ONE], "removed": []}
    recorded.env["EXTRA"] = "9"
    recorded.pytest("--pmu-compare").expect(1, failed=3, passed=1).says("0002.pmu")
    assert command("accept", second, recorded.path / ".pmu/0003.pmu", "-k", "two").status == 0
    assert split(second) == ([ONE], [TWO, THREE])
    rows = command("diff", second, recorded.path / ".pmu/0003.pmu", "--format=json").json["rows"]
    assert {row["test"] for row in rows if row["verdict"] == "regressed"} == {ONE, THREE}


def test_skipped_tests_keep_their_lines_in_a_committed_baseline(recorded):
    lines = [line for line in recorded.read("base.jsonl").splitlines() if TWO in line or THREE in line]
    recorded.env["SKIP"] = "1"
    recorded.pytest("--pmu-record=base.jsonl").expect(0, passed=2, skipped=2)
    assert split(recorded.path / "base.jsonl") == ([ONE], [TWO, THREE])
    assert len(lines) == 2 and set(lines) <= set(recorded.read("base.jsonl").splitlines())


@pytest.mark.parametrize("options", ["", "-p xdist -n 1"])
def test_deleted_tests_leave(recorded, options):
    recorded.write("a/test_a.py", FIRST.replace("test_two", "helper"))
    shutil.rmtree(recorded.path / "b")
    recorded.pytest("--pmu-record=base.pmu", "-k", "one", *options.split()).expect(0).says(
        "no longer gates 2"
    )
    assert split(recorded.path / "base.pmu") == ([ONE], [])


def test_a_lost_marker_drops_a_test_and_a_lost_option_does_not(recorded):
    recorded.write("b/test_b.py", SECOND.replace("@pytest.mark.pmu", ""))
    recorded.pytest("--pmu-record=base.pmu").expect(0).says("no longer gates 1", THREE)
    recorded.pytest("--pmu-record=base.pmu", "--pmu-all").expect(0)
    for _ in range(2):
        recorded.pytest("--pmu-record=base.pmu").expect(0)
        assert split(recorded.path / "base.pmu") == ([ONE, TWO], ["a/test_a.py::test_plain", THREE])


def test_a_stopped_run_replaces_nothing(recorded):
    before = (recorded.path / "base.pmu").read_bytes()
    recorded.write("a/test_a.py", FIRST.replace("work(200)", "1 / 0"))
    recorded.pytest("--pmu-record=base.pmu", "-x").expect(1).says("base.pmu is kept")
    assert (recorded.path / "base.pmu").read_bytes() == before
    assert newest_passed(recorded.path / ".pmu").name == "0001.pmu"


@pytest.mark.parametrize(
    ("old", "new"),
    [("import os,", "import absent, os,"), ("work(300)", "pytest.exit('enough', 0)")],
    ids=["not-collected", "exit"],
)
def test_a_run_in_which_a_test_never_ran_to_its_end_replaces_nothing(recorded, old, new):
    before = (recorded.path / "base.pmu").read_bytes()
    recorded.write("b/test_b.py", SECOND.replace(old, new))
    recorded.pytest("--pmu-record=base.pmu", "--continue-on-collection-errors").expect(1).says("is kept")
    assert (recorded.path / "base.pmu").read_bytes() == before


def test_a_committed_baseline_has_the_type_and_place_of_an_exception_and_not_its_text(recorded):
    recorded.write("b/test_b.py", SECOND.replace("work(300)", "{}['made' + 'up']"))
    recorded.pytest("--pmu-record=base.jsonl").expect(1)
    assert "KeyError at test_b.py:" in recorded.read("base.jsonl")
    assert "madeup" not in recorded.read("base.jsonl")


def test_a_comparison_with_a_smaller_baseline_does_not_shrink_the_default_one(recorded):
    session = read_session(recorded.path / "base.jsonl")
    write_session(recorded.path / "small.pmu", replace(session, measurements=session.measurements[:1]))
    recorded.pytest("--pmu-compare=small.pmu", "-k", "one").expect(0)
    assert split(newest_passed(recorded.path / ".pmu")) == ([ONE], [TWO, THREE])


OVERTAKING = """
    import os, subprocess, sys, pytest

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish():
        if option := os.environ.pop("ANOTHER", None):
            subprocess.run([sys.executable, "-m", "pytest", "-p", "pmu", option, "b"], check=True)
"""


@pytest.mark.parametrize("option", ["--pmu-record", "--pmu-record=new.pmu"])
def test_a_recording_that_another_overtakes_keeps_the_figures_of_both(recorded, option):
    shutil.rmtree(recorded.path / ".pmu")
    recorded.write("conftest.py", OVERTAKING)
    recorded.env["ANOTHER"] = option
    recorded.pytest(option, "a").expect(0)
    path = recorded.path / "new.pmu" if "=" in option else newest_passed(recorded.path / ".pmu")
    assert split(path) == ([ONE, TWO], [THREE])


def test_merging_prefers_what_a_shard_measured_to_what_another_kept(recorded):
    shards = [shutil.copy(recorded.path / "base.pmu", recorded.path / name) for name in ("a.pmu", "b.pmu")]
    recorded.env["EXTRA"] = "1"
    recorded.pytest("--pmu-record=a.pmu", "a", "-k", "one").expect(0)
    recorded.pytest("--pmu-record=b.pmu", "b").expect(0)
    merged = recorded.path / "all.pmu"
    assert command("merge", "-o", merged, *shards).status == 0
    assert split(merged) == ([ONE, THREE], [TWO])
    assert len(as_baseline(read_session(merged)).measurements) == 3
    rows = command("diff", recorded.path / "base.pmu", merged, "--format=json").json["rows"]
    assert {row["test"] for row in rows if row["verdict"] == "regressed"} == {ONE, THREE}
