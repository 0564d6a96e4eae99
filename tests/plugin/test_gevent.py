"""A project that gevent has patched is measured as any other, wherever the patching is done."""

import sys

import pytest

from tests.plugin.against.library import Library
from tests.support.backends import EXACT, LIBRARY, PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

PATCH = "from gevent import monkey; monkey.patch_all()\n"
TESTS = """
    import gevent, gevent.monkey, gevent.queue, pytest
    from library import EXTRA, work
    pytestmark = pytest.mark.pmu(also=[], threads=False, rounds=2, warmup=1)

    @pytest.fixture(scope="module")
    def server():
        jobs, results = gevent.queue.Queue(), gevent.queue.Queue()
        def serve():
            for turns in jobs:
                for number in range(turns):
                    number += 1
                results.put(None)
        greenlet = gevent.spawn(serve)
        gevent.sleep(0)
        yield lambda turns: (jobs.put(turns), results.get())
        greenlet.kill()

    def test_new_greenlets():
        assert gevent.monkey.is_module_patched("socket")
        gevent.joinall([gevent.spawn(work, 1000) for _ in range(3)], raise_error=True)

    def test_older_greenlet(server):
        server(round(3000 * (1 + EXTRA)))
"""


@pytest.fixture(autouse=True)
def files(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TESTS)


def has_counted_the_greenlets(project, backend):
    counts = project.values("base.pmu", backend.event)
    return len(counts) == 2 and min(counts.values()) > 3000 * backend.turn


@pytest.mark.parametrize("backend", EXACT)
def test_patched_in_conftest(project, backend):
    project.write("conftest.py", PATCH)
    project.pytest("--pmu-record=base.pmu", *backend.options).expect(0, passed=2)
    assert has_counted_the_greenlets(project, backend)


@pytest.mark.parametrize("place", ["module", "plugin", "launcher", "xdist"])
def test_a_rise_is_red_wherever_it_is_patched(project, place):
    start = project.pytest_argv(*PYTHON.options)
    if place == "module":
        project.write("test_it.py", PATCH + project.read("test_it.py"))
    elif place == "plugin":
        project.write("early.py", PATCH)
        start[3:3] = ["-p", "early"]
    elif place == "launcher":
        start[1:3] = ["-m", "gevent.monkey", "--module", "pytest"]
    else:
        # xdist itself breaks if these are patched.
        project.write("conftest.py", PATCH.replace("()", "(thread=False, queue=False, subprocess=False)"))
        start += ["-p", "xdist", "-n", "1"]
    project.run(*start, "--pmu-record=base.pmu").expect(0, passed=2)
    project.env["EXTRA"] = "0.5"
    project.run(*start, "--pmu-compare=base.pmu").expect(1, failed=2).says("regressed")


@pytest.mark.needs("git")
@pytest.mark.slow
def test_both_sides_are_patched_against_a_revision(project):
    library = Library(project)
    library.commit("First")
    library.write("library.py", LIBRARY.replace('"EXTRA", 0', '"EXTRA", 1'))
    start = [sys.executable, "-m", "gevent.monkey", "--module", "pytest", "-p", "pmu"]
    project.run(*start, "--pmu-against=main", *PYTHON.options).expect(1, failed=2).says("regressed")


@pytest.mark.slow
def test_a_hang_and_a_crash_have_their_causes(project):
    project.write("conftest.py", PATCH + "import subprocess; subprocess.run(['true'])")
    project.write(
        "test_it.py",
        """
        import os, time, pytest
        pytestmark = pytest.mark.pmu

        def test_hangs(): time.sleep(1000)
        def test_exits(): os._exit(7)
        """,
    )
    result = project.pytest("--pmu-record=base.pmu", "--pmu-timeout=1", *PYTHON.options)
    result.expect(1, failed=2).says("raise --pmu-timeout", "exited with status 7")


@pytest.mark.needs("perf_event")
def test_greenlets_run_beside_a_command_and_the_kernels_counters_count(project):
    project.write("conftest.py", PATCH)
    project.write(
        "test_it.py",
        """
        import mmap, pathlib, gevent, pytest

        @pytest.mark.pmu("page-faults > 0")
        def test_command(pmu):
            gevent.spawn_later(0.1, pathlib.Path("answer").touch)
            assert pmu.command("until [ -e answer ]; do sleep 0.05; done; exit 7", shell=True).returncode == 7

        @pytest.mark.parametrize("options", [{"per_thread": True}, {"sample": "page-faults/period=1/"}])
        def test_counters(pmu_counters, options):
            pages = mmap.mmap(-1, 100 * mmap.PAGESIZE)
            with pmu_counters("page-faults", **options) as counts:
                gevent.sleep(0.01)
                pages[:: mmap.PAGESIZE] = bytes(100)
            assert counts["page-faults"] >= 100
        """,
    )
    project.pytest().expect(0, passed=3)
