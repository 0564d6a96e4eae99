"""The allocator, under the C program exercise.c and under Python."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_pmu.native.allocator import RECIPE, Allocator, find_allocator, heap_counts
from pytest_pmu.native.build import SOURCES, Recipe, built

pytestmark = pytest.mark.needs("cc")
EXERCISE = Recipe(
    "exercise",
    (Path(__file__).with_name("exercise.c"),),
    ("-O1", "-w", "-fno-builtin", f"-I{SOURCES}", "-Wl,-z,now"),
    ("-pthread", "-ldl"),
    inputs=(SOURCES / "allocator.h",),
)

# The guest is an aarch64 machine.
also_in_the_guest = pytest.mark.parametrize(
    "where", ["here", pytest.param("guest", marks=pytest.mark.needs("guest"))]
)


def run(*command, **options):
    environment = os.environ | {"LD_PRELOAD": str(built(RECIPE)), "PYTHONMALLOC": "malloc"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def passes(*command, **options):
    result = run(*command, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    "part",
    ["family", "overflow", "limited", "counting", "comparing", "overhead", "through_libc", "stress 100"],
)
@also_in_the_guest
def test_it_behaves_as_malloc_must(part, where):
    passes(built(EXERCISE), *part.split())


@pytest.mark.needs("guest")
def test_under_strict_overcommit_it_uses_what_is_left():
    command, settings = (built(EXERCISE), "exhaust"), Path("/proc/sys/vm")
    built(RECIPE)
    committed = int(re.search(r"Committed_AS: +(\d+)", Path("/proc/meminfo").read_text())[1])
    try:
        (settings / "overcommit_kbytes").write_text(str(committed + 100_000))
        (settings / "overcommit_memory").write_text("2")
        passes(*command)
    finally:
        (settings / "overcommit_memory").write_text("0")


@pytest.mark.needs("valgrind")
@pytest.mark.parametrize("part", ["counting", "through_libc", "stress 3"])
def test_it_works_under_valgrind(part):
    passes("valgrind", "-q", "--tool=none", "--fair-sched=yes", built(EXERCISE), *part.split())


def test_a_second_free_ends_the_program_and_says_why(tmp_path):
    result = run(built(EXERCISE), "double_free", cwd=tmp_path)
    assert result.returncode == -signal.SIGABRT
    assert "freed or not from malloc" in result.stderr


@pytest.mark.needs("valgrind")
@also_in_the_guest
def test_instructions_and_branches_do_not_depend_on_the_heaps_history(tmp_path, where):
    callgrind = ("valgrind", "-q", "--tool=callgrind", "--branch-sim=yes", "--skip-plt=no")
    # On aarch64 an interrupt makes an atomic store try again, unless valgrind emulates it.
    callgrind += ("--sim-hints=fallback-llsc",)
    histories = 5 if where == "here" else 2
    passes(*callgrind, built(EXERCISE), "histories", str(histories), cwd=tmp_path)
    dumps = [dump.read_text() for dump in tmp_path.glob("callgrind.out.*.*")]
    totals = [re.search(r"^totals: (\d+) (\d+)", dump, re.M).groups() for dump in dumps]
    assert len(totals) == histories
    assert len(set(totals)) == 1
    assert int(totals[0][0]) > 10_000_000


@pytest.mark.parametrize("compiler", ["cc", "clang", "aarch64-linux-gnu-gcc"])
def test_it_builds_without_warnings(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    words = [*RECIPE.flags, "-Werror", *RECIPE.sources, *RECIPE.libraries]
    subprocess.run([compiler, *words, "-o", tmp_path / "out"], check=True)


@pytest.mark.needs("allocator")
def test_python_reads_the_counts():
    program = """if True:
        from pytest_pmu.native.allocator import heap_counts
        heap = heap_counts()
        heap.peak = live = heap.live
        calls, asked = heap.calls, heap.bytes
        len([bytes(10_000) for _ in range(1000)])
        print(heap.calls - calls, heap.bytes - asked, heap.peak - live, heap.live - live)
    """
    calls, asked, peak, live = map(int, passes(sys.executable, "-c", program).split())
    assert 1000 <= calls < 2000
    assert 10_000_000 < peak < asked < 10_200_000
    assert live < 1000
    assert heap_counts() is None


@pytest.mark.needs("allocator")
def test_hashes_of_addresses_do_not_follow_the_pattern_of_the_heap():
    program = """if True:
        class Plain: pass
        objects = [Plain() for _ in range(4096)]
        assert all(hash(each) == object.__hash__(each) for each in objects)
        print(len({hash(each) % 4096 for each in objects}))
    """
    # Chance fills 63% of the slots. Unmixed, blocks that lie 32 bytes or more apart reach at most half.
    assert 0.57 < int(passes(sys.executable, "-c", program)) / 4096 < 0.9


@pytest.mark.needs("allocator")
def test_each_obstacle_is_named_with_its_remedy(tmp_path, monkeypatch):
    def reason(**variables):
        program = "from pytest_pmu.native.allocator import find_allocator; print(find_allocator())"
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    allocator = find_allocator()
    assert isinstance(allocator, Allocator)
    assert allocator.digest in reason(XDG_CACHE_HOME=str(tmp_path))
    (library,) = tmp_path.rglob("*.so")
    library.write_text("damaged")
    assert f"Delete {library}" in reason(XDG_CACHE_HOME=str(tmp_path))
    assert "XDG_CACHE_HOME" in reason(XDG_CACHE_HOME=str(tmp_path / "a space"))
    assert "no C compiler" in reason(PATH=str(tmp_path), CC="")
    assert "LD_PRELOAD already names libm.so.6" in reason(LD_PRELOAD="libm.so.6")
    sanitizer = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    assert "sanitizer" in reason(LD_PRELOAD=sanitizer, ASAN_OPTIONS="detect_leaks=0")
