"""Plain runs: bounds, keywords and their faults, with no option given."""

import sys

import pytest

from tests.support.backends import EXACT, LIBRARY

JUNIT = "--junitxml=junit.xml"


@pytest.fixture(autouse=True)
def library(project):
    project.write("library.py", LIBRARY)


def test_unused_it_is_silent_and_loads_nothing(project):
    project.write(
        "test_it.py",
        """
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith("pytest_pmu")}
            ends = ("", ".greenlets", ".plugin", ".plugin.hookspecs", ".unpatched")
            assert ours == {"pytest_pmu" + end for end in ends}
            assert not {"ctypes", "zstandard", "elftools"} & sys.modules.keys()
        """,
    )
    before = set(project.path.iterdir())
    result = project.pytest("-W", "error", "-q", "-p", "no:cacheprovider").expect(0, passed=1)
    assert "pmu" not in result.out
    assert {path.name for path in set(project.path.iterdir()) - before} <= {"__pycache__"}


@pytest.mark.parametrize("backend", EXACT)
def test_bounds_need_no_option(project, backend):
    source = """
        import pytest
        from library import note, work

        @pytest.mark.pmu("EVENT < 100M")
        def test_within(): note(work(1000))

        @pytest.mark.pmu("EVENT < 1k")
        def test_beyond(): work(1000)

        @pytest.mark.pmu("EVENT < 1000 * TURN")
        def test_each_region(pmu):
            with pmu.measure("small"): work(10)
            assert pmu(work, 1000) == 499_500
            assert pmu.counts["EVENT"] > 1000 * TURN
    """
    project.write("test_it.py", backend.source(source))
    project.pytest(JUNIT, f"--pmu-backend={backend.name}").expect(1, passed=1, failed=2)
    cases = project.cases()
    assert f"{backend.event} < 1k" in cases["test_beyond"].message
    assert "in 'work'" in cases["test_each_region"].message
    assert "small" not in cases["test_each_region"].message
    assert project.read("events.txt") == "499500\n"
    assert not (project.path / ".pmu").exists()


def test_a_plain_run_stays_in_the_process_and_repeats_only_when_asked(project):
    project.write(
        "test_it.py",
        """
        import os, pytest
        runs = []

        @pytest.mark.pmu("bytecodes < 1M")
        def test_once(): runs.append(os.getpid())

        @pytest.mark.pmu("bytecodes < 1M", rounds=3, warmup=1)
        def test_four(): runs.append(os.getpid())

        def test_afterwards(): assert runs == [os.getpid()] * 5
        """,
    )
    project.pytest().expect(0, passed=3)


def test_bounds_add_up_and_the_closest_keyword_wins(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import note, work
        pytestmark = pytest.mark.pmu("bytecodes < 5k", rounds=4)

        @pytest.mark.pmu("python-calls < 50", rounds=2)
        class TestIt:
            def test_by_the_module(self): work(5000)
            def test_by_the_class(self): [work(0) for _ in range(60)]

            strict = pytest.mark.pmu("bytecodes < 1", rounds=3)

            @pytest.mark.parametrize("n", [1, pytest.param(2, marks=strict)])
            def test_by_a_parameter(self, n): print(n, file=open("events.txt", "a"), flush=True)
        """,
    )
    project.pytest(JUNIT, "--pmu-rounds=9").expect(1, passed=1, failed=3)
    assert project.cases()["test_by_a_parameter[1]"].outcome == "passed"
    assert project.read("events.txt").split() == ["1"] * 2 + ["2"] * 3


def test_a_fixture_counts_as_the_marker(project):
    project.write("test_it.py", "def test_a(pmu): pmu(lambda: 0)\ndef test_b(): pass")
    project.pytest("-m", "pmu", "--pmu-events=bytecodes").expect(0, passed=1).says("1 deselected")


def test_all_measures_unmarked_tests(project):
    project.write("test_it.py", "def test_a(): pass")
    project.pytest("--pmu-all", "--pmu-backend=python", "--pmu-record=a.pmu").expect(0, passed=1)
    assert project.values("a.pmu", "bytecodes") == {"test_a": 0}


FAULTS = {
    '"bytcodes < 5"': "Did you mean 'bytecodes'",
    '"bytecodes <"': "^",
    '"task-clock < 20"': "unit",
    "5": "string",
    "round=3": "Did you mean 'rounds'",
    "rounds=0": "from 1 up",
    'events="cyles"': "cycles",
    'tolerance="2 percent"': "2%+500",
    "tolerance=0.02": "write '2%'",
    'tolerance={"bytcodes": "1%"}': "Did you mean 'bytecodes'",
    'backend="valgrnd"': "Did you mean 'valgrind'",
    'threads="no"': "True or False",
    'affinity="x"': "CPU numbers",
    'metrics={"a": "b + 1", "b": "a"}': "a → b → a",
}


def test_a_bad_marker_fails_its_test_alone(project):
    tests = (
        f"@pytest.mark.pmu({fault})\ndef test_{n}(): raise SystemExit\n" for n, fault in enumerate(FAULTS)
    )
    project.write("test_it.py", "\n".join(["import pytest", *tests, "def test_sound(): pass"]))
    result = project.pytest(JUNIT).expect(1, passed=1, failed=len(FAULTS))
    for number, words in enumerate(FAULTS.values()):
        assert words in project.cases()[f"test_{number}"].message
    assert "pytest_pmu/" not in result.out


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--pmu-tolerance=0,5%", "Write 0.5%"),
        ("--pmu-events=instrctions", "instructions"),
        ("--pmu-backend=qemu", "auto, perf, valgrind, python"),
        ("--pmu-rounds=-1", "from 1 up"),
        ("--pmu-max-time=soon", "seconds"),
        ("--pmu-report=report.pdf", ".json, .md or .html"),
        ("--pmu-record=test_it.py", "is not a session"),
        ("--pmu-record=.", "is a folder"),
        ("--pmu-compare=absent.pmu", "absent.pmu"),
        ("--pmu-compare", "Record one"),
        ("--override-ini=pmu_metrics=ratio", "NAME = FORMULA"),
        ("--override-ini=pmu_rounds=many", "pmu_rounds"),
        ("--override-ini=pmu_unavailable=ignore", "skip, warn, fail"),
    ],
)
def test_a_bad_setting_is_a_usage_error_before_any_test(project, option, words):
    source = project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it(): open('ran', 'w')")
    result = project.pytest(option).expect(4).says(words)
    assert "Traceback" not in result.out
    assert not (project.path / "ran").exists()
    assert source.read_text().startswith("import pytest")


def test_metrics_come_from_the_marker_and_the_ini_file(project):
    project.write("pytest.ini", "[pytest]\npmu_metrics = per_call = bytecodes / python-calls")
    project.write(
        "test_it.py",
        """
        import pytest
        from library import work

        @pytest.mark.pmu("1 < PER_CALL < 1k", metrics={"twice": "2 * per_call"})
        def test_it(pmu):
            pmu(work, 10)
            assert pmu.counts["twice"] == 2 * pmu.counts["bytecodes"]
        """,
    )
    project.pytest().expect(0, passed=1).says("twice", "per_call")


UNCOUNTABLE = """
    import pytest
    from library import note

    @pytest.mark.pmu("instructions < 1G", backend="python")
    def test_bound(): note("ran")
"""


@pytest.mark.parametrize(
    ("option", "outcomes"),
    [
        ("-v", {"skipped": 1}),
        ("--override-ini=pmu_unavailable=warn", {"passed": 1}),
        ("--override-ini=pmu_unavailable=fail", {"failed": 1}),
        ("--pmu-strict", {"failed": 1}),
    ],
)
def test_a_bound_that_cannot_be_counted_runs_and_never_passes_in_silence(project, option, outcomes):
    project.write("test_it.py", UNCOUNTABLE)
    project.pytest(option).expect(**outcomes).says("instructions", "counts only bytecodes")
    assert project.read("events.txt") == "ran\n"


@pytest.mark.parametrize(
    ("ci", "options", "status", "outcome"),
    [
        ("true", (), 1, "failed"),
        ("true", ("-o", "pmu_unavailable=skip"), 0, "skipped"),
        ("0", (), 0, "skipped"),
    ],
    ids=["in CI", "in CI, told to skip", "elsewhere"],
)
def test_where_nobody_reads_the_skips_it_fails(project, ci, options, status, outcome):
    project.write("test_it.py", UNCOUNTABLE)
    project.env["CI"] = ci
    project.pytest(*options).expect(status, **{outcome: 1}).says("instructions", "counts only bytecodes")


def test_what_measured_nothing_is_not_green(project):
    project.write(
        "test_it.py",
        """
        import pytest
        pytestmark = pytest.mark.pmu(events="bytecodes")

        @pytest.mark.pmu(events="bytecodes,cycles", backend="python")
        def test_reads_what_is_not_counted(pmu):
            pmu(int)
            assert pmu.counts["cycles"] < 5

        def test_never_measures(pmu):
            if not pmu: pmu(int)

        @pytest.mark.pmu("bytecodes / python-calls < 5")
        def test_divides_by_zero(): pass
        """,
    )
    project.pytest().expect(0, skipped=3).says("cycles was not counted", "measured nothing")


def test_a_skip_or_an_exception_hides_no_fault(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import work
        pytestmark = pytest.mark.pmu("bytecodes < 100", events="cycles", backend="python")

        def test_misspelt(pmu):
            pmu(int)
            pmu.counts["bytecode"]

        def test_broken_and_then_not_counted(pmu):
            pmu(work, 100)
            pmu.counts["cycles"]

        def test_expected_exception(pmu):
            pmu(int)
            with pytest.raises(ZeroDivisionError): pmu(lambda: work(100) / 0)

        def test_only_a_repeat_fails(pmu):
            def pop(items=[1]): items.pop() if items else pytest.fail("empty")
            pmu(pop)
        """,
    )
    project.pytest().expect(1, failed=3, passed=1).says("Did you mean 'bytecodes'")


def test_work_that_waits_for_an_iteration_is_never_taken_for_counted(project):
    project.write(
        "test_it.py",
        """
        import pytest
        pytestmark = pytest.mark.pmu("bytecodes < 100")

        def tokens(size=1000): yield from range(size)

        def test_generator(pmu): pmu.run(tokens, name="lexer")
        def test_wrapped(pmu): pmu(lambda: tokens())
        def test_map(pmu): pmu(map, str, range(1000))
        def test_growth(pmu): pmu.scaling(tokens, setup=int, sizes=[10, 100, 1000], at_most="1")

        def test_other_iterator(pmu): pmu(lambda: iter("text"))
        def test_unedited_suite(benchmark): benchmark(lambda: tokens())
        """,
    )
    result = project.pytest("--pmu-benchmark").expect(1, failed=4, passed=2)
    result.says("lexer returned a lazy generator", "lazy map", "benchmark returned an iterator")
    project.pytest("--pmu-benchmark", "--pmu-strict").expect(1, failed=6)


def test_deferred_work_is_noticed_inside_an_outer_region_too(project):
    project.write(
        "test_it.py",
        """
        import pytest
        pytestmark = pytest.mark.pmu("bytecodes < 100")

        def test_iterator(pmu):
            with pmu.measure(): pmu.run(lambda: iter("text"), name="iter")

        def test_generator(pmu):
            with pmu.measure(): pmu(lambda: (each for each in "text"))
        """,
    )
    project.pytest().expect(1, failed=1, passed=1).says(
        "iter returned an iterator", "returned a lazy generator"
    )
    project.pytest("--pmu-strict").expect(1, failed=2)


def test_recording_changes_no_outcome(project):
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu("bytecodes < 50k", metrics={"per_call": "bytecodes / python-calls"})
        def test_metric_inside_a_region(pmu):
            with pmu.measure("outer"):
                with pmu.measure("inner") as counts:
                    sum(number for number in range(300))
                assert counts["per_call"] > 0

        @pytest.mark.pmu("bytecodes < 50k")
        def test_odd_keyword(request): request.keywords[3] = 1
        """,
    )
    project.pytest().expect(0, passed=2)
    project.pytest("--pmu-record", "--pmu-backend=python").expect(0, passed=2)


def test_repeats_in_the_process_leave_the_item_as_other_plugins_expect(project):
    project.write(
        "test_it.py", "import pytest\n@pytest.mark.pmu('bytecodes < 1k', rounds=2)\ndef test_it(): pass"
    )
    project.pytest("-p", "benchmark").expect(0, passed=1)


def test_a_region_that_cannot_be_judged_is_not_green(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import work
        pytestmark = pytest.mark.pmu("bytecodes < 100")

        def test_left_open(pmu):
            pmu(int)
            pmu.measure().__enter__()
            work(1000)

        @pytest.fixture
        def late(pmu):
            yield
            pmu(work, 1000)

        def test_in_teardown(late): pass
        """,
    )
    project.pytest().expect(1, skipped=1, passed=1, error=1).says("still open", "before teardown")


def test_an_unused_fixture_leaves_the_body_measured(project):
    project.write(
        "test_it.py", 'import pytest\n@pytest.mark.pmu("bytecodes < 5")\ndef test_it(pmu): [0 for _ in "abc"]'
    )
    project.pytest().expect(1, failed=1)


@pytest.mark.needs("perf_event")
@pytest.mark.slow
def test_the_kernel_counts_threads_and_children_and_substitutes_nothing(project):
    project.write(
        "test_it.py",
        """
        import concurrent.futures, os, subprocess, sys, pytest
        from pytest_pmu.counters.known_work import touch_fresh_pages as touch

        @pytest.fixture(scope="module")
        def pool():
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                pool.submit(touch, 1).result()
                yield pool

        @pytest.mark.pmu("2000 <= page-faults < 2050")
        def test_pool(pool): pool.submit(touch, 2000).result()

        @pytest.mark.pmu("page-faults < 50", threads=False)
        def test_alone(pool): pool.submit(touch, 2000).result()

        @pytest.mark.pmu("page-faults >= 5000")
        def test_child():
            if not (pid := os.fork()):
                touch(5000)
                os._exit(0)
            os.waitpid(pid, 0)

        @pytest.mark.pmu("page-faults >= 100", events="software/config=9999/,page-faults")
        def test_one_event_is_missing(): touch(100)

        @pytest.mark.pmu("page-faults >= 100", "bytecodes > 3")
        def test_two_back_ends(): touch(100)

        @pytest.fixture
        def helper():
            process = subprocess.Popen([sys.executable, "-c", "input(); bytearray(b'x') * 10**7"], stdin=-1)
            yield process
            process.kill()

        @pytest.mark.pmu("page-faults < 500")
        def test_a_fixtures_child(helper): helper.communicate(b"\\n")

        @pytest.mark.pmu("page-faults < 150")
        def test_counters(pmu_counters):
            with pmu_counters("{page-faults,task-clock}") as counts:
                touch(100)
            assert counts["page-faults"] >= 100 and counts["task-clock"] > 0
        """,
    )
    for options in ((), ("--pmu-record=a.pmu", "--pmu-events=page-faults")):
        project.pytest(*options).expect(0, passed=7).says("not counted")
    faults = project.values("a.pmu", "page-faults")
    assert faults["test_a_fixtures_child"] < 500
    assert 100 <= faults["test_counters/counters"] < 110
    both = [each["backend"] for each in project.measurements("a.pmu") if "two_back_ends" in each["test"]]
    assert sorted(both) == ["perf", "python"]


@pytest.mark.needs("perf_event")
def test_one_run_means_one_pass(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from library import note

        @pytest.mark.pmu("bytecodes < 1M", "page-faults < 1M", rounds=1, warmup=0)
        def test_it(): note("ran")
        """,
    )
    project.pytest().expect(0, skipped=1).says("does not fit in the one run")
    assert project.read("events.txt") == "ran\n"


@pytest.mark.needs("perf_event")
def test_context_switches_never_pass_on_a_false_zero(project):
    project.write(
        "test_it.py",
        """
        import time, pytest

        @pytest.mark.pmu("context-switches < 5")
        def test_it():
            for _ in range(20): time.sleep(0.001)
        """,
    )
    assert "passed" not in project.pytest().outcomes


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_affinity_holds_while_measured(project):
    project.write(
        "test_it.py",
        """
        import os, pytest
        ALLOWED = os.sched_getaffinity(0)

        @pytest.mark.pmu(events="bytecodes", affinity=max(ALLOWED))
        def test_pinned(): assert os.sched_getaffinity(0) == {max(ALLOWED)}

        def test_restored(): assert os.sched_getaffinity(0) == ALLOWED
        """,
    )
    project.pytest().expect(0, passed=2)


def test_disable_opens_no_event_in_any_worker(project):
    project.write(
        "test_it.py",
        """
        import os, sys, pytest

        def nothing_is_open():
            links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in range(200))
            assert not any("perf_event" in link for link in links) and sys.gettrace() is None

        @pytest.mark.pmu("page-faults < 0", "bytecodes < 0")
        def test_body(): nothing_is_open()

        def test_fixtures(pmu, pmu_counters):
            with pmu.measure(), pmu_counters("page-faults"): nothing_is_open()
            assert pmu(len, "ab") == 2

        def test_reads_a_count(pmu):
            pmu(int)
            pmu.counts["instructions"]
        """,
    )
    project.pytest("-p", "xdist", "-n", "2", "--pmu-disable").expect(0, passed=2, skipped=1)
