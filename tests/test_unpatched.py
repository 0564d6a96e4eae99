"""Whatever a test patches stays in force for the test, and does not reach the measuring."""

import sys

import pytest

from tests.support.backends import EXACT, LIBRARY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

PATCHES = """
    import builtins, contextlib, io, os, random, shutil, signal, subprocess, sys, tempfile, time
    from unittest import mock
    import pytest

    def refuse(*arguments, **options):
        raise AssertionError("a patch was called")

    @contextlib.contextmanager
    def everything_patched():
        names = {
            os: "getpid listdir stat open read close waitid times rename mkdir uname pipe",
            os.path: "exists abspath",
            time: "monotonic perf_counter process_time clock_gettime_ns time",
            subprocess: "run Popen",
            builtins: "open",
            io: "open",
            random: "seed",
            shutil: "which rmtree",
            signal: "setitimer",
            tempfile: "mkdtemp TemporaryFile",
        }
        with mock.patch.dict(sys.modules), pytest.MonkeyPatch.context() as patch, contextlib.chdir("/"):
            for module, each in names.items():
                for name in each.split():
                    patch.setattr(module, name, refuse)
            patch.setattr(sys, "platform", "win32")
            patch.setattr(sys, "stdout", None)
            patch.setattr(sys, "stderr", None)
            patch.setattr(os, "environ", {"WORD": "patched"})
            yield
            assert os.getpid is refuse
"""
PYTHON, VALGRIND = EXACT
SLOW_VALGRIND = pytest.param(*VALGRIND.values, id="valgrind", marks=[*VALGRIND.marks, pytest.mark.slow])
PLUGINS = ("-p", "pyfakefs.pytest_plugin")


@pytest.fixture(autouse=True)
def libraries(project):
    project.write("library.py", LIBRARY)
    project.write("patches.py", PATCHES)


@pytest.mark.parametrize("backend", [PYTHON, SLOW_VALGRIND])
def test_regions_count_the_same_under_every_patch(project, backend):
    project.write(
        "test_it.py",
        """
        import os, time, freezegun, pytest, time_machine
        from library import work
        from patches import everything_patched

        def test_fake_files(pmu, fs):
            fs.create_file("/only/fake")
            pmu(work, 1000)
            assert os.path.exists("/only/fake") and not os.path.exists(__file__)

        def test_patched(pmu):
            with everything_patched():
                pmu(work, 1000)

        def test_frozen(pmu):
            with time_machine.travel(0, tick=False), freezegun.freeze_time("1971-01-01"):
                pmu(work, 1000)
                assert time.time() == 365 * 86400

        def test_plain(pmu):
            pmu(work, 1000)
        """,
    )
    repeats = ("--pmu-warmup=8", "--pmu-rounds=2")
    project.pytest("--pmu-record=a.pmu", *PLUGINS, *repeats, *backend.options).expect(0, passed=4)
    measurements = project.measurements("a.pmu")
    counts = [each["values"][backend.event] for each in measurements]
    assert counts == pytest.approx([counts[0]] * 4, rel=0.02) and counts[0] > 1000 * backend.turn
    assert {code for each in measurements for code in each["note_codes"]} <= {"extras-not-counted"}


def test_a_frozen_clock_does_not_defeat_the_budget(project):
    project.write(
        "test_it.py",
        """
        import time, freezegun, time_machine
        from library import note

        def test_it(pmu):
            with time_machine.travel(0, tick=False), freezegun.freeze_time("1971-01-01"):
                pmu(lambda: note(time.sleep(0.3)))
        """,
    )
    project.pytest("--pmu-backend=python", "--pmu-max-time=0.1").expect(0, passed=1)
    assert project.read("events.txt") == "None\n" * 2


@pytest.mark.parametrize(
    "event",
    [
        pytest.param("page-faults", marks=pytest.mark.needs("perf_event")),
        pytest.param("allocations", marks=[pytest.mark.needs("valgrind"), pytest.mark.slow]),
    ],
)
def test_a_command_is_real_and_has_the_tests_environment(project, event):
    project.env["DEBUGINFOD_URLS"] = "file:///nowhere"
    project.write(
        "test_it.py",
        f"""
        import os, subprocess, pytest
        from unittest import mock
        from patches import everything_patched
        pytestmark = pytest.mark.pmu("{event} < 1M", rounds=1, warmup=0)

        def said(pmu):
            line = "echo $WORD$DEBUGINFOD_URLS"
            return pmu.command(line, shell=True, capture_output=True, text=True).stdout

        def test_fake_files(pmu, fs):
            with pytest.raises(subprocess.CalledProcessError):
                pmu.command(["false"], check=True)
            pmu.command(["true"], check=True)

        def test_replaced(pmu):
            with everything_patched():
                assert said(pmu) == "patched\\n"

        def test_cleared(pmu):
            with mock.patch.dict(os.environ, WORD="alone", clear=True):
                assert said(pmu) == "alone\\n"

        @pytest.mark.skipif("{event}" != "allocations", reason="only valgrind would ask that server")
        def test_no_symbol_server(pmu, monkeypatch):
            assert b"DEBUGINFOD_URLS" not in open("/proc/self/environ", "rb").read()
            monkeypatch.setenv("DEBUGINFOD_URLS", "file:///nowhere")
            assert said(pmu) == "\\n"
        """,
    )
    outcomes = project.pytest(*PLUGINS).expect(0).outcomes
    assert outcomes == ({"passed": 4} if event == "allocations" else {"passed": 3, "skipped": 1})


@pytest.mark.needs("perf_event")
def test_the_kernels_counters_count_under_every_patch(project):
    project.write(
        "test_it.py",
        """
        import contextlib, mmap, pytest, pytest_pmu
        from patches import everything_patched

        @pytest.fixture(params=["files", "all"])
        def patched(request):
            if request.param == "all":
                return everything_patched()
            request.getfixturevalue("fs")
            return contextlib.nullcontext()

        def touch():
            with mmap.mmap(-1, 100 * mmap.PAGESIZE) as pages:
                pages[:: mmap.PAGESIZE] = bytes(100)

        @pytest.mark.parametrize("options", [{}, {"per_thread": True}, {"sample": "page-faults/period=1/"}])
        def test_library(patched, options):
            with patched:
                counters = pytest_pmu.Counters("page-faults,duration_time", **options)
                with counters as counts:
                    touch()
                counters.close()
                assert counts["page-faults"] >= 100 and counts["duration_time"] > 0
                assert "sample" not in options or counters.capture.samples >= 100

        @pytest.mark.pmu("page-faults >= 100")
        def test_fixture(pmu, patched):
            with patched:
                pmu(touch)
        """,
    )
    project.pytest(*PLUGINS).expect(0, passed=8)
