"""The allocator, under the C program exercise.c and under Python."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pytest_pmu.native.allocator import RECIPE, Allocator, find_allocator, heap_counts
from pytest_pmu.native.build import SOURCES, Recipe, built
from tests.native.tool.running import compile_c

pytestmark = pytest.mark.needs("cc")
EXERCISE = Recipe(
    "exercise",
    (Path(__file__).with_name("exercise.c"),),
    ("-O1", "-w", "-fno-builtin", f"-I{SOURCES}", "-Wl,-z,now"),
    ("-pthread", "-ldl"),
    inputs=(SOURCES / "allocator.h",),
)
DIFFERENTIAL = Recipe(
    "differential", (Path(__file__).with_name("differential.c"),), ("-O2", "-w", "-fno-builtin")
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


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_a_program_gets_the_same_results_as_under_glibc(seed):
    command = built(DIFFERENTIAL), seed, "60000"
    ours, glibcs = passes(*command).splitlines(), subprocess.check_output(command, text=True).splitlines()
    assert len(ours) == len(glibcs) > 60_000
    assert [pair for pair in zip(ours, glibcs, strict=True) if pair[0] != pair[1]][:3] == []


@pytest.mark.slow
def test_giving_memory_back_disturbs_no_other_thread_and_no_fork():
    passes(built(EXERCISE), "giving_back")


@pytest.mark.needs("valgrind")
def test_the_stated_cost_of_giving_memory_back_is_an_upper_bound(tmp_path):
    stated = int(
        passes("valgrind", "-q", "--tool=callgrind", built(EXERCISE), "giving_back_once", cwd=tmp_path)
    )
    dumps = [dump.read_text() for dump in sorted(tmp_path.glob("callgrind.out.*.*"))]
    first, second = (int(re.search(r"^totals: (\d+)", dump, re.M)[1]) for dump in dumps)
    assert stated / 4 < first - second < stated


# Each has at most 100 MB live, and goes through 28 sizes of block from 1 to 110 kB.
CHANGING_SIZES = {
    "one after another": "for size in SIZES: len(blocks(size))",
    "twice": "for size in SIZES * 2: len(blocks(size))",
    "with survivors": "kept = [blocks(size)[::200] for size in SIZES]",
    "replaced at random": """
        held = [None] * 1000
        for size in SIZES:
            for at in random.sample(range(1000), 1000):
                held[at] = [b"x" * size for _ in range(max(1, 100_000 // size))]
    """,
}


@pytest.mark.parametrize("case", CHANGING_SIZES)
@pytest.mark.slow
def test_resident_memory_stays_near_that_under_glibc(case):
    program = f"""
import random
SIZES = [int(1000 * 110 ** (step / 27)) for step in range(28)]
def blocks(size): return [b"x" * size for _ in range(100_000_000 // size)]
{textwrap.dedent(CHANGING_SIZES[case])}
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
    command = sys.executable, "-c", program
    ours, glibcs = int(passes(*command)), int(subprocess.check_output(command))
    assert 95_000 < ours < 3 * glibcs + 50_000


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
    assert reason(XDG_CACHE_HOME=str(tmp_path)).startswith("Allocator(")
    (library,) = tmp_path.rglob("*.so")
    library.write_text("damaged")
    assert f"Delete {library}" in reason(XDG_CACHE_HOME=str(tmp_path))
    assert "XDG_CACHE_HOME" in reason(XDG_CACHE_HOME=str(tmp_path / "a space"))
    assert "no C compiler" in reason(PATH=str(tmp_path), CC="")
    assert "LD_PRELOAD already names libm.so.6" in reason(LD_PRELOAD="libm.so.6")
    sanitizer = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    assert "sanitizer" in reason(LD_PRELOAD=sanitizer, ASAN_OPTIONS="detect_leaks=0")


@pytest.mark.parametrize(
    ("name", "size", "is_fixed"),
    [("libxml2.so", 8, True), ("libxml2.so", 16, False), ("libssl.so", 8, False)],
)
def test_only_the_seed_of_libxml2_is_fixed(tmp_path, name, size, is_fixed):
    source = f"""
        #include <unistd.h>
        int seed(void) {{ int words[4]; return getentropy(words, {size}) ? 0 : words[0]; }}
    """
    compile_c(tmp_path, name, source, "-shared", "-fPIC")
    program = f"import ctypes; print(ctypes.CDLL({str(tmp_path / name)!r}).seed())"
    assert (passes(sys.executable, "-c", program) == passes(sys.executable, "-c", program)) == is_fixed
