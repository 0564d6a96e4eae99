"""Recording, then comparing."""

import json
import shlex
import shutil
from dataclasses import replace

import pytest

from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.writer import write_session
from tests.support.backends import EXACT, LIBRARY
from tests.support.project import Project

TESTS = """
    import pytest
    from library import work
    pytestmark = pytest.mark.pmu

    def test_work(): work(2000)
    def test_steady(): sorted(range(200))
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gate"))
    project.write("pytest.ini", "[pytest]\npmu_backend = python\npythonpath = .")
    project.write("library.py", LIBRARY)
    project.write("tests/test_it.py", TESTS)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=2).says("saved base.pmu")
    return project


@pytest.fixture
def recorded(original, tmp_path):
    return original.copy_to(tmp_path / "project")


def compare(project, *options, extra=0, **keywords):
    project.env["EXTRA"] = str(extra)
    return project.pytest("--pmu-compare=base.pmu", *options, **keywords)


def rewrite(path, **changes):
    session = read_session(path)
    changed = [
        replace(m, **{key: change(m) for key, change in changes.items()}) for m in session.measurements
    ]
    write_session(path, replace(session, measurements=tuple(changed), machine={"host": "another"}))


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.slow
def test_one_percent_goes_red_and_another_checkout_does_not(project, backend):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-record=base.pmu", *backend.options).expect(0, passed=2)
    project.path = shutil.move(project.path, project.path.with_name("a-checkout-with-a-much-longer-path"))
    project.write("conftest.py", "import decimal, csv")
    # The back end is the baseline's, whatever `auto` would take.
    events = f"--pmu-events={backend.event}"
    compare(project, events, "-p", "xdist", "-n", "2").expect(0, passed=2).says("Gate passed")
    result = compare(project, events, "--junitxml=junit.xml", "--pmu-report=r.json", extra=0.01)
    result.expect(1, passed=1, failed=1).says(f"{backend.event} rose", backend.name, "work library.py:")
    case = project.cases()["test_work"]
    assert case.outcome == "failure"
    row = json.loads(project.read("r.json"))["rows"][0]
    assert (row["test"], row["verdict"]) == ("test_it.py::test_work", "regressed")
    assert row["change"] == pytest.approx(0.01, abs=0.002)
    assert int(case.properties[f"pmu.{backend.event}"]) == row["new"]


@pytest.mark.slow
def test_the_printed_command_accepts_the_change(recorded):
    out = compare(recorded, extra=0.1).expect(1).out
    command = next(line for line in out.splitlines() if line.startswith("To accept it: "))
    recorded.command(*shlex.split(command)[4:]).expect(0)
    compare(recorded, extra=0.1).expect(0, passed=2)


@pytest.mark.slow
def test_the_marker_beats_the_option_which_beats_the_ini_key(recorded):
    compare(recorded, "-o", "pmu_tolerance=20%", extra=0.1).expect(0)
    compare(recorded, "-o", "pmu_tolerance=20%", "--pmu-tolerance=5 %", extra=0.1).expect(1)
    recorded.write("tests/test_it.py", TESTS.replace("mark.pmu", "mark.pmu(tolerance='15%')"))
    compare(recorded, "--pmu-tolerance=bytecodes=5%", extra=0.1).expect(0)


def test_a_misspelt_tolerance_fails_as_a_test_of_its_own(recorded):
    result = compare(recorded, "--pmu-tolerance=bytcodes=1%", "--junitxml=junit.xml")
    result.expect(1, passed=2, failed=1).says("FAILED pytest-pmu")
    assert "Did you mean 'bytecodes'" in recorded.cases()["pytest-pmu"].message


@pytest.mark.slow
def test_improved_new_and_excused_tests_pass_and_are_listed(recorded):
    recorded.write("tests/test_it.py", TESTS.replace("test_steady", "test_renamed"))
    result = compare(recorded, "--pmu-accept=test_steady not-compared", extra=-0.5)
    result.expect(0, passed=2).says("1 improved", "1 new", "1 removed")


@pytest.mark.slow
def test_a_bound_or_a_metric_adds_to_what_is_gated(recorded):
    source = """
        import pytest
        from library import work

        @pytest.mark.pmu("peak-memory < 10MB")
        def test_memory(): work(200)

        @pytest.mark.pmu("python-calls < 10")
        def test_calls(): work(200)

        @pytest.mark.pmu(metrics={"twice": "2 * python-calls"})
        def test_metric(): work(200)

        @pytest.mark.pmu(events="python-calls", also=[])
        def test_names_its_events(): work(200)
    """
    recorded.write("tests/test_it.py", source)
    recorded.pytest("--pmu-record=base.pmu").expect(0, passed=4)
    compare(recorded, "--junitxml=junit.xml", extra=9).expect(1, passed=1, failed=3)
    red = {name for name, case in recorded.cases().items() if "bytecodes rose" in case.message}
    assert red == {"test_memory", "test_calls", "test_metric"}


LOGGING = """
    import logging, pytest
    pytestmark = pytest.mark.pmu

    def test_logs(): logging.getLogger("library").warning("said %s", "aloud")
    def test_prints(): print("said aloud")
    def test_silent(): sorted("abc")
"""


@pytest.mark.slow
def test_an_unrelated_fixture_changes_no_count_and_pytests_options_are_named(recorded):
    recorded.write("tests/test_it.py", LOGGING)
    recorded.pytest("--pmu-record=base.pmu").expect(0, passed=3)
    recorded.write("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef unrelated(): pass")
    compare(recorded).expect(0, passed=3).says("3 unchanged")
    result = compare(recorded, "-s", "--log-level=DEBUG").expect(1, failed=2, passed=1)
    result.says("capture of output differs", "logging differs")


@pytest.mark.slow
def test_a_renamed_function_does_not_escape(recorded):
    recorded.write("tests/test_it.py", "from library import work\ndef test_it(pmu): pmu(work, 100)")
    recorded.pytest("--pmu-record=base.pmu").expect(0)
    recorded.write("library.py", "def wrapper(turns): return [n for n in range(turns * 9)]\nwork = wrapper")
    compare(recorded).expect(1, failed=1).says("in 'wrapper' rose")


@pytest.mark.slow
def test_a_red_run_never_becomes_the_baseline(recorded):
    recorded.pytest("--pmu-record", "tests").expect(0).says("saved .pmu/0001.pmu")
    recorded.env["EXTRA"] = "0.1"
    recorded.pytest("--pmu-compare", "tests/test_it.py::test_work").expect(1, failed=1)
    # Nor does a green one that left the slower test out.
    recorded.pytest("--pmu-compare", "-k", "steady").expect(0, passed=1)
    recorded.pytest("--pmu-compare").expect(1, failed=1, passed=1).says("baseline .pmu/0001.pmu")


def test_a_red_run_does_not_record_over_its_baseline(recorded):
    before = (recorded.path / "base.pmu").read_bytes()
    compare(recorded, "--pmu-record=base.pmu", extra=0.1).expect(1).says("base.pmu is kept")
    assert (recorded.path / "base.pmu").read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"conditions": lambda m: {**m.conditions, "Python build": "CPython 3.0"}}, "Python build differs"),
        ({"conditions": lambda m: {**m.conditions, "CPU model": "Z80"}}, "CPU model differs"),
        ({"backend": lambda m: "perf"}, "back end differs"),
    ],
)
def test_other_conditions_are_not_comparable(recorded, changes, field):
    rewrite(recorded.path / "base.pmu", **changes)
    compare(recorded).expect(1, failed=2).says("not comparable", field)


def test_another_host_is_no_obstacle(recorded):
    rewrite(recorded.path / "base.pmu")
    compare(recorded).expect(0, passed=2)


@pytest.mark.slow
def test_a_noisy_baseline_is_inconclusive_and_strict_refuses_that(recorded):
    rewrite(
        recorded.path / "base.pmu",
        readings=lambda m: tuple(r._replace(noise=r.value / 5) for r in m.readings),
    )
    once = ("-o", "pmu_isolate=false")  # in pytest's own process, nothing is measured again
    compare(recorded, *once, extra=0.1).expect(0, passed=2).says("inconclusive", "20%")
    compare(recorded, *once, "--pmu-strict", extra=0.1).expect(1, passed=1, failed=1)
    compare(recorded, *once, extra=0.3).expect(1, passed=1, failed=1)
    compare(recorded, extra=0.1).expect(1, passed=1, failed=1)  # six processes that agree outweigh that noise


def test_a_rise_in_one_process_alone_is_not_confirmed(recorded):
    unlucky = "import os\nos.environ['EXTRA'] = '0' if 'PYTEST_PMU_PADDING' in os.environ else '0.1'"
    recorded.write("conftest.py", unlucky)
    compare(recorded).expect(0, passed=2)


def test_work_that_is_no_longer_measurable_is_a_regression(recorded):
    recorded.write("library.py", "import os\ndef work(turns): os.system('true')")
    compare(recorded).expect(1, passed=1, failed=1).says("no longer measurable", "started a process")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-20] + bytes([data[-20] ^ 4]) + data[-19:],
    ],
    ids=["empty", "truncated", "flipped bit"],
)
def test_a_damaged_baseline_is_a_usage_error_and_is_left_alone(recorded, damage):
    path = recorded.path / "base.pmu"
    path.write_bytes(damaged := damage(path.read_bytes()))
    result = compare(recorded, "--pmu-record=base.pmu").expect(4).says("base.pmu")
    assert "Traceback" not in result.out and "passed" not in result.out
    assert path.read_bytes() == damaged


@pytest.mark.slow
def test_a_run_that_compared_or_recorded_nothing_is_red(recorded):
    before = (recorded.path / "base.pmu").read_bytes()
    recorded.write("tests/test_it.py", TESTS.replace("def test_", "def test_other_"))
    compare(recorded).expect(1, passed=2, failed=2).says("2 tests not compared")
    disabled = recorded.pytest("--pmu-record=base.pmu", "--pmu-disable")
    disabled.expect(1, passed=2, failed=1).says("Nothing was recorded")
    recorded.write("tests/test_it.py", "def test_unmarked(): pass")
    recorded.pytest("--pmu-record=base.pmu").expect(1, passed=1, failed=1).says("Nothing was recorded")
    assert "pytest-pmu accept" not in compare(recorded).expect(1, passed=1, failed=2).out  # nothing is saved
    excused = compare(recorded, "--pmu-accept=test_ not-compared")
    excused.expect(1, passed=1, failed=1).says("Nothing was compared")
    assert (recorded.path / "base.pmu").read_bytes() == before


@pytest.mark.parametrize("anchor", ["pytest.ini", ".git", None])
@pytest.mark.slow
def test_ids_do_not_depend_on_where_pytest_starts(project, anchor):
    (project.path / "pytest.ini").unlink()
    if anchor:
        project.write(anchor, "")
    project.write("tests/library.py", LIBRARY)
    project.write("tests/test_it.py", TESTS)
    project.pytest("--pmu-backend=python", "--pmu-record=base.pmu").expect(0)
    project.env["EXTRA"] = "0.1"
    project.pytest("--pmu-backend=python", "--pmu-compare=../base.pmu", cwd="tests").expect(
        1, passed=1, failed=1
    )


@pytest.mark.slow
def test_workers_record_what_a_serial_run_does(recorded):
    recorded.pytest("-p", "xdist", "-n", "2", "--pmu-record=parallel.jsonl").expect(0, passed=2)
    assert recorded.values("parallel.jsonl", "bytecodes") == recorded.values("base.pmu", "bytecodes")
    compare(recorded, "-p", "xdist", "-n", "2", extra=0.1).expect(1, passed=1, failed=1).says("To accept it")


@pytest.mark.parametrize("backend", EXACT)
def test_the_last_attempt_of_a_rerun_is_recorded(project, backend):
    project.write("library.py", LIBRARY)
    source = """
        import os, pytest
        from library import work

        @pytest.mark.pmu("EVENT < 2000 * TURN", rounds=1, warmup=0)
        def test_it():
            if not os.path.exists("tried"):
                os.mkdir("tried")
                work(5000)
    """
    project.write("test_it.py", backend.source(source))
    options = ("-p", "rerunfailures", "--reruns=1", "--pmu-record=a.pmu", *backend.options)
    project.pytest(*options).expect(0, passed=1)
    assert project.values("a.pmu", backend.event)["test_it"] < 2000 * backend.turn


@pytest.mark.parametrize("backend", EXACT)
def test_coverage_sees_the_lines_and_changes_no_count(project, backend):
    project.write(
        "library.py",
        "import functools\n@functools.cache\ndef first():\n    return 1\n"
        + "def work(n):\n    return [i for i in range(n)]\n",
    )
    project.write(
        "test_it.py",
        backend.source("""
        import pytest, library

        @pytest.mark.pmu
        def test_body():
            library.first()
            library.work(1000)

        def test_region(pmu):
            pmu(library.work, 1000)
            assert pmu.counts["EVENT"] > 0

        @pytest.mark.pmu(rounds=1, warmup=0)
        def test_once(): pass
        """),
    )
    project.pytest("--pmu-record=a.pmu", *backend.options).expect(0, passed=3)
    coverage = ("-p", "pytest_cov", "--cov=library", "--cov-fail-under=100")
    project.pytest("--pmu-record=b.pmu", *coverage, *backend.options).expect(0, passed=3).says("did not see")
    plain, traced = (project.values(name, backend.event) for name in ("a.pmu", "b.pmu"))
    for test in ("test_body", "test_region/work"):
        assert traced[test] == pytest.approx(plain[test], rel=0.002)


def test_a_test_that_is_not_isolated_says_so(recorded):
    recorded.pytest("--pmu-record=a.pmu", "-o", "pmu_isolate=false").expect(0, passed=2).says("hash seed")
    assert all("hash seed" in each["unpinned"] for each in recorded.measurements("a.pmu"))
    assert recorded.values("a.pmu", "bytecodes") == recorded.values("base.pmu", "bytecodes")
