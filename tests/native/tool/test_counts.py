"""The tool's counts, held against work of known size."""

import subprocess
from pathlib import Path
from shutil import which

import pytest

from pytest_pmu.native.allocator import find_allocator
from pytest_pmu.native.build import find_compiler
from pytest_pmu.native.tool import find_tool, recipe
from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS
from tests.native.tool.running import compile_c, run_script

pytestmark = pytest.mark.needs("valgrind", "cc")

LIBRARY = """
    #include <stdlib.h>
    #include <string.h>

    static volatile char memory[32 << 20];
    static void *volatile kept;

    void stride(long bytes, long passes) {
        while (passes--)
            for (long at = 0; at < bytes; at += 64) memory[at];
    }
    void scribble(long bytes) {
        for (long at = 0; at < bytes; at += 64) memory[at] = 1;
    }
    void toss(long times, unsigned long mask) {
        for (unsigned long x = 88172645463325252; times--; x ^= x << 13, x ^= x >> 7, x ^= x << 17)
            if (x & mask) memory[0];
    }
    void allocate(long times) {
        while (times--) {
            void *aligned;
            free(kept = malloc(10));
            free(kept = calloc(2, 10));
            kept = NULL;
            free(kept = realloc(kept, 10));
            free(kept = aligned_alloc(64, 64));
            if (!posix_memalign(&aligned, 64, 64)) free(kept = aligned);
        }
    }
    void copy(long bytes) { kept = memmove((char *)memory, (char *)memory + (16 << 20), bytes); }
    void clear(long bytes) { kept = memset((char *)memory, 0, bytes); }
    void both(void) { copy(3 << 20); clear(1 << 10); }
"""

COUNTS = """
    import ctypes, threading
    from functools import partial
    library = ctypes.CDLL("./library")

    def warm(name, function, **scope):
        for _ in range(12): count(name, function, **scope)

    def in_threads():
        threads = [threading.Thread(target=loop_of(1_000_000)) for _ in range(3)]
        for thread in threads: thread.start()
        loop_of(1_000_000)()
        for thread in threads: thread.join()

    counter = RegionCounter(Scope(), FOLDER, profile=True)
    for turns, loop in [(turns, loop_of(turns)) for turns in (1000, 501_000)] * 12:
        counter.prepare()
        counter.begin(); loop(); counter.end()
        keep(f"loop {turns}", counter.collect())
    count("all threads", in_threads)
    count("one thread", in_threads, threads=False)
    for times in (0, 100): warm(f"allocate {times}", partial(library.allocate, times))
    objects = [object() for _ in range(300)]
    count("hashes", partial(set, objects))
    count("ids", partial(list, map(id, objects)))
    import contextvars
    variables = [contextvars.ContextVar(str(number), default=0) for number in range(310)]
    [variable.set(1) for variable in variables[:10]]
    count("context", lambda: [variable.get() for variable in variables[10:]])
    for size in (0, 1, 4, 16, 64, 256, 1024, 2048, 4096, 8192):
        warm(f"copy {size}", partial(library.copy, size << 10))
        warm(f"clear {size}", partial(library.clear, size << 10))
    warm("both", library.both)
"""

SIMULATIONS = """
    import ctypes
    from functools import partial
    library = ctypes.CDLL("./library")
    for kilobytes in (16, 1024, 16384):
        library.stride(kilobytes << 10, 1)
        count(f"stride {kilobytes}", partial(library.stride, kilobytes << 10, (64 << 10) // kilobytes))
    count("scribble", partial(library.scribble, 16 << 20))
    for mask in (0, 256): count(f"toss {mask}", partial(library.toss, 500_000, mask))
    command("command", ["true"])
"""


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    compile_c(folder, "library", LIBRARY, "-shared", "-fPIC")
    return run_script(folder, COUNTS)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulations")
    compile_c(folder, "library", LIBRARY, "-shared", "-fPIC")
    return run_script(folder, SIMULATIONS, "--caches=yes", "--branches=yes")


def test_it_builds_without_warnings(tmp_path):
    made = recipe(Path(which("valgrind")).resolve().parents[1])
    assert {"-Wall", "-Wextra"} <= set(made.flags)
    words = [find_compiler(), *made.flags, *made.sources, *made.libraries, "-o", tmp_path / "tool"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_valgrind_without_headers_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "valgrind").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "valgrind-devel" in find_tool.__wrapped__()


def test_a_known_loop_is_counted_exactly(counted):
    assert counted.count("loop 501000") - counted.count("loop 1000") == 1_000_000


def test_threads_count_unless_they_are_left_out(counted):
    assert 8_000_000 < counted.count("all threads") < 8_900_000
    assert 2_000_000 < counted.count("one thread") < 2_900_000


@pytest.mark.parametrize("case", ["loop 501000", "all threads", "one thread", "both"])
def test_the_functions_add_up_to_the_count(counted, case):
    costs = counted.profile(case, NATIVE_INSTRUCTIONS).costs
    assert sum(costs.values()) == pytest.approx(counted.count(case), rel=1e-4)


def test_each_call_of_the_allocator_is_one_allocation(counted):
    assert counted.count("allocate 100", "allocations") - counted.count("allocate 0", "allocations") == 500


def test_allocations_are_the_calls_that_our_allocator_counts(counted, tmp_path):
    script = f"""
        import ctypes
        from functools import partial
        from pytest_pmu.native.allocator import heap_counts
        allocate, heap = ctypes.CDLL("{counted.folder}/library").allocate, heap_counts()
        allocate.restype = None
        for times in (0, 0, 100):
            count(str(times), partial(allocate, times))
        before = heap.calls
        allocate(100)
        results["calls"] = heap.calls - before
    """
    found = run_script(tmp_path, script, environment=find_allocator().environment())
    assert found.count("100", "allocations") - found.count("0", "allocations") == 500
    assert found["calls"] == pytest.approx(500, abs=10)


def test_objects_hashed_by_address_are_counted(counted):
    assert counted.count("hashes", "addresses hashed") == 300


def skip_without_symbol(name):
    files = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    interpreter = [file for file in files if "/libpython" in file or "/bin/python" in file]
    symbols = subprocess.run(["nm", *interpreter], capture_output=True, text=True).stdout.split()
    if not {name, f"{name}.lto_priv.0"} & set(symbols):
        pytest.skip(f"this Python has no symbol {name}")


def test_an_id_counts_as_two_hashed_addresses(counted):
    skip_without_symbol("builtin_id")
    assert counted.count("ids", "addresses hashed") == 600


def test_context_variables_that_collide_count_as_hashed_addresses(counted):
    skip_without_symbol("hamt_node_find")
    assert counted.count("context", "addresses hashed") >= 12 * 20


@pytest.mark.parametrize("kind", ["copy", "clear"])
def test_a_copy_costs_in_proportion_to_its_bytes(counted, kind):
    sizes = (4, 16, 64, 256, 1024, 2048, 4096, 8192)
    rates = [(counted.count(f"{kind} {size}") - counted.count(f"{kind} 0")) / size for size in sizes]
    assert max(rates) < 1.6 * min(rates)


def test_library_code_is_put_below_the_function_of_the_project_that_called_it(counted):
    below = {"copy": 0, "clear": 0}
    for stack, cost in counted.profile("both", NATIVE_INSTRUCTIONS).costs.items():
        if stack[0].function in below:
            assert (stack[0].own, stack[0].file) == (True, "library.c")
            below[stack[0].function] += cost
    assert below["copy"] > 0.9 * counted.count("both") > 100 * below["clear"] > 0


def test_each_cache_holds_what_fits_in_it(simulated):
    reads = 1 << 20
    for kilobytes, first, last in ((16, 0, 0), (1024, reads, 0), (16384, reads, reads)):
        found = [simulated.count(f"stride {kilobytes}", column) for column in ("Dr", "D1mr", "DLmr")]
        assert found == pytest.approx([reads, first, last], abs=0.03 * reads)
    written = [simulated.count("scribble", column) for column in ("Dw", "D1mw", "DLmw")]
    assert written == pytest.approx([reads / 4] * 3, rel=0.05)


def test_half_of_the_random_branches_are_missed(simulated):
    for mask, misses in ((0, 0), (256, 250_000)):
        assert simulated.count(f"toss {mask}", "Bc") == pytest.approx(1_000_000, rel=0.01)
        assert simulated.count(f"toss {mask}", "Bcm") == pytest.approx(misses, abs=25_000)


def test_a_command_is_simulated_too(simulated):
    assert all(simulated.count("command", column) for column in ("Bc", "Bi", "Bim", "Dr", "I1mr", "ILmr"))
