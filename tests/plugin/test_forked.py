"""A test that asks pytest-forked for a process of its own gets one, and is measured in it."""

import sys

import pytest

from tests.support.backends import EXACT, LIBRARY, PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

FORKED = ("-p", "pytest_forked", "--junitxml=junit.xml")
TESTS = """
    import os, signal, pytest
    from library import note, work
    pytestmark = pytest.mark.pmu(also=[], rounds=2, warmup=1)
    changed = []

    @pytest.mark.forked
    def test_changes():
        changed.append(work(2000))

    @pytest.mark.forked
    def test_crashes():
        os.write(2, b"last " + b"words")
        os.kill(os.getpid(), signal.SIGSEGV)

    @pytest.mark.forked
    def test_exits(): os._exit(0)

    @pytest.mark.forked
    def test_fails(): assert work(3) == 4

    def test_finds_no_change():
        assert not changed
        work(2000)
"""


@pytest.fixture(autouse=True)
def files(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)


def check_outcomes(project, result):
    result.expect(1, passed=2, failed=3)
    cases = project.cases()
    assert "SIGSEGV" in cases["test_crashes"].message and "last words" in cases["test_crashes"].message
    assert "exited with status 0" in cases["test_exits"].message
    assert "assert 3 == 4" in cases["test_fails"].message
    return cases


def test_in_a_plain_run(project):
    cases = check_outcomes(project, project.pytest(*FORKED, *PYTHON.options))
    assert int(cases["test_changes"].properties["pmu.bytecodes"]) > 2000 * PYTHON.turn


@pytest.mark.parametrize("backend", EXACT)
def test_it_is_recorded_with_the_count_that_it_would_have_anyway(project, backend):
    check_outcomes(project, project.pytest(*FORKED, "--pmu-record=base.pmu", *backend.options))
    counts = project.values("base.pmu", backend.event)
    assert counts.keys() == {"test_changes", "test_finds_no_change"}
    assert counts["test_changes"] == pytest.approx(counts["test_finds_no_change"], rel=0.05)


@pytest.mark.slow
def test_the_option_gates_under_xdist(project):
    options = (*FORKED, "--forked", "-k", "change", "-p", "xdist", "-n", "1", *PYTHON.options)
    project.pytest(*options, "--pmu-record=base.pmu").expect(0, passed=2)
    project.env["EXTRA"] = "0.5"
    project.pytest(*options, "--pmu-compare=base.pmu").expect(1, failed=2).says("regressed", "library.py")


@pytest.mark.slow
def test_each_process_tears_down_the_fixtures_that_it_set_up(project):
    project.write(
        "test_it.py",
        """
        import time, pytest
        from library import note
        pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

        @pytest.fixture(scope="session")
        def shared():
            yield note("shared")
            note("/shared")

        @pytest.fixture(scope="session")
        def own():
            yield note("own")
            note("/own")
            raise OSError("in teardown")

        def test_before(shared): pass

        @pytest.mark.forked
        def test_forked(shared, own): note("forked")

        @pytest.mark.forked
        def test_hangs(): time.sleep(1000)
        """,
    )
    result = project.pytest(*FORKED, *PYTHON.options, "-k", "not hangs")
    result.expect(1, passed=2, error=1).says("teardown of test_forked", "in teardown")
    in_the_worker = ["shared", "own", "forked", "/own", "/shared"]
    assert project.read("events.txt").split() == ["shared", "/shared", *in_the_worker]
    limit = ("--pmu-record=base.pmu", "--pmu-timeout=1")
    project.pytest(*FORKED, *PYTHON.options, *limit, "-k", "hangs").expect(1, failed=1).says("hung")


def test_disabling_leaves_it_all_to_pytest_forked(project):
    def outcomes(*options):
        project.pytest(*FORKED, *options).expect(1).says("CRASHED with signal 11")
        return {name: case.outcome for name, case in project.cases().items()}

    assert outcomes("--pmu-disable") == outcomes("-p", "no:pmu")


def test_disabling_wraps_nothing_and_skips_only_a_test_that_reads_a_count(project):
    project.write(
        "test_it.py",
        """
        import traceback, unittest, pytest

        @pytest.mark.pmu("bytecodes < 0")
        def test_body():
            assert not [each for each in traceback.extract_stack() if "/pytest_pmu/" in each.filename]

        def test_fixture(pmu): assert pmu(len, "ab") == 2

        class TestReading(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def keep(self, pmu): self.pmu = pmu

            def test_it(self):
                self.pmu(int)
                self.pmu.counts["bytecodes"]
        """,
    )
    project.pytest("--pmu-disable").expect(0, passed=2, skipped=1)
