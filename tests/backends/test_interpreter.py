"""The interpreter's settings and builds."""

import sys

import pytest

from tests.support import needs
from tests.support.backends import LIBRARY, PYTHON

TEST = "import pytest\nfrom library import work\n@pytest.mark.pmu\ndef test_it(): work(10_000)"


@pytest.fixture(autouse=True)
def suite(project):
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TEST)


@pytest.mark.slow
def test_only_a_setting_that_changes_the_count_prevents_comparing(project):
    project.pytest("--pmu-record=a.pmu", *PYTHON.options).expect(0)
    project.env["PYTHON_JIT"] = "0"
    project.pytest("--pmu-compare=a.pmu", *PYTHON.options).expect(0, passed=1)
    python, *arguments = project.pytest_argv("--pmu-compare=a.pmu", *PYTHON.options)
    project.run(python, "-Xdev", *arguments).expect(1).says("not-comparable", "PYTHONDEVMODE=1")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_kernels_counts_depend_on_native_settings_and_on_libc(project):
    project.env.update(PYTHON_JIT="0", LD_PRELOAD="libm.so.6", GLIBC_TUNABLES="glibc.malloc.perturb=1")
    script = "from pytest_pmu.backends.perf.backend import *; print(PerfBackend().conditions())"
    result = project.run(sys.executable, "-X", "tracemalloc=2", "-c", script).expect(0)
    result.says("PYTHONTRACEMALLOC=2 PYTHON_JIT=0 LD_PRELOAD=libm.so.6", "'libc': ", "malloc.perturb=1")


@pytest.mark.needs("valgrind", "free-threaded")
def test_valgrind_gates_a_free_threaded_python(project):
    project.env["PYTHONPATH"] = str(needs.ROOT)
    project.write(
        "test_more.py", "import pytest\n@pytest.mark.pmu('allocations < 5')\ndef test_more(): [[]] * 9"
    )
    command = (needs.FREE_THREADED_PYTHON, *project.pytest_argv("--pmu-backend=valgrind")[1:])
    project.run(*command, "--pmu-record=a.pmu").expect(0, passed=1, skipped=1).says("without malloc")
    assert project.values("a.pmu", "instructions")["test_it"] > 1e6
    assert not project.values("a.pmu", "allocations")
    project.run(*command, "--pmu-compare=a.pmu", "test_it.py").expect(0, passed=1).says("unchanged")
