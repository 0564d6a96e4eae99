"""Changes that no count of a region's work shows, or that one calls better.

Each costs several times as much, so that a busy machine cannot hide it.
"""

import os
import re
import shlex
import socket
import tempfile
import textwrap
from typing import NamedTuple

import pytest

from tests.plugin.against.library import code
from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("git", "linux")

MARKED = "@pytest.mark.pmu\ndef test():\n    app.work()\n"
SPIN = "def spin(count):\n    return hashlib.pbkdf2_hmac('sha256', b'', b'', count)\n"
POOL = """
    @pytest.fixture
    def pool():
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            yield pool

    def test(pmu, pool):
        pmu(app.work, pool)
"""
HEADER = (
    "import functools, hashlib, itertools, mmap, multiprocessing, os, select, socket, subprocess\n"
    "import threading, time\n"
)


class Change(NamedTuple):
    code: str
    """In it, «before¦after» marks what changes."""
    figure: str
    """A pattern for the one that must fail."""
    culprit: str = ""
    """The text of the line, or else the function, that it must name first."""
    test: str = MARKED


IN_PROCESSES = {
    "pool": Change(
        "def work(pool):\n    pool.apply(spin, [«2000¦30_000»])",
        "cpu-time|wall-time",
        "pool.apply",
        POOL.format(method="fork"),
    ),
    "moved_into_a_pool": Change(
        "def work(pool):\n    «[spin(10) for _ in range(100)]¦pool.apply(spin, [20_000])»",
        "cpu-time|wall-time",
        test=POOL.format(method="fork"),
    ),
    "fork_server": Change(
        "def work(pool):\n    pool.apply(spin, [«2000¦30_000»])",
        "cpu-time|wall-time",
        test=POOL.format(method="forkserver"),
    ),
    "memory_of_a_child": Change(
        "def work():\n    os.system('dd if=/dev/zero of=/dev/null bs=«1M count=120¦120M count=1»')",
        "peak-rss",
        test=MARKED.replace("pmu", "pmu(children=False)"),
    ),
    "memory_of_a_fork_whose_parent_has_grown": Change(
        "def work(pool):\n    pool.apply(eval, ['len(b\"x\" * «1¦60»_000_000)'])",
        "peak-rss",
        test=POOL.format(method="fork").replace("yield pool", "held = b'x' * 70_000_000; yield pool"),
    ),
    "memory_beside_a_child": Change(
        "def work():\n    held = b'x' * «1_000_000¦60_000_000»\n    subprocess.run(['true'])",
        "peak-rss",
        test=MARKED.replace("pmu", "pmu(children=False)"),
    ),
}
IN_MEMORY = {
    "mapped": Change(
        "def work():\n    mmap.mmap(-1, 60_000_000)[: «1¦60»_000_000 : 4000] = bytes(«250¦15_000»)",
        "peak-rss",
    ),
    "cached_loader": Change(
        "@functools.cache\ndef load():\n    return len(b'x' * «1¦60»_000_000)\ndef work():\n    load()",
        "peak-rss",
    ),
    "every_second_call": Change(
        "calls = itertools.count()\ndef work():\n    b'x' * (1 + next(calls) % 2 * «1¦60»_000_000)",
        "peak-rss|peak-memory",
    ),
    "leak": Change(
        "kept = {}\ndef work():\n    kept[len(kept) * «0¦1»] = b'x' * (50_000 + len(kept))",
        "retained-bytes",
    ),
}
IN_TIME = {
    "kernel": Change("def work():\n    os.urandom(«20_000¦200_000»)", "cpu-time", "os.urandom"),
    "constant_delay": Change(
        "DELAY = «0.01¦0.08»\ndef work():\n    time.sleep(DELAY)", "wall-time|blocked-time", "time.sleep"
    ),
    "server": Change(
        "def work(line):\n    line.send(b'«05¦50»')\n    line.recv(1)",
        "wall-time|blocked-time",
        "line.",
        """
        @pytest.fixture
        def line():
            ours, theirs = socket.socketpair()
            def serve():
                while asked := theirs.recv(2):
                    select.select([], [], [], int(asked) / 1000)
                    theirs.send(b".")
            threading.Thread(target=serve, daemon=True).start()
            with ours:
                yield ours

        def test(pmu, line):
            pmu(app.work, line)
        """,
    ),
    "every_twentieth_call": Change(
        "calls = itertools.count(1)\ndef work():\n    spin(100 + (next(calls) % 20 == 0) * «0¦40_000»)",
        "cpu-time",
    ),
}
ELSEWHERE = {
    "lazy_result": Change(
        "def work():\n    return «[spin(100) for _ in range(50)]¦itertools.starmap(spin, [[1000]] * 50)»",
        r"test\(cpu-time\)",
        test="def test(pmu):\n    list(pmu(app.work))",
    ),
    "import": Change(
        "TABLE = spin(«1¦100_000»)\ndef work():\n    [spin(100) for _ in range(«50¦1»)]",
        r"import\(cpu-time\)",
        "import shelf.import_",
    ),
    "function_fixture": Change(
        "def build():\n    spin(«2000¦30_000»)\ndef work():\n    [spin(100) for _ in range(«10¦1»)]",
        r"test\(cpu-time\)",
        test="@pytest.fixture(autouse=True)\ndef built():\n    app.build()\n" + MARKED,
    ),
    "lazy_result_with_rounds": Change(
        "def work():\n    return «[spin(10) for _ in range(50)]¦itertools.starmap(spin, [[100]] * 50)»",
        r"test\(cpu-time\)",
        test="def test(pmu):\n    list(pmu.run(app.work, rounds=5))",
    ),
    "library_that_the_test_imports_too": Change(
        "«¦import numpy»\ndef work():\n    pass",
        r"import\(cpu-time\)",
        "import shelf.library_that",
        "import numpy\n" + MARKED,
    ),
    "leak_without_malloc": Change(
        "kept = []\ndef work():\n    kept.append(mmap.mmap(-1, 2_000_000))\n"
        "    kept[-1][::4000] = bytes(500)\n    del kept[:«-1¦-99»]",
        "retained-bytes",
    ),
    "teardown": Change(
        "def close():\n    spin(«2000¦30_000»)\ndef work():\n    pass",
        r"test\(cpu-time\)",
        "spin(",
        "@pytest.fixture\ndef closed():\n    yield\n    app.close()\n"
        "def test(pmu, closed):\n    pmu(app.work)",
    ),
    "cache_filled_by_a_fixture": Change(
        "@functools.cache\ndef work():\n    spin(«10_000¦100_000»)",
        r"first-test\(cpu-time\)",
        test="@pytest.fixture(autouse=True)\ndef filled():\n    app.work()\n" + MARKED,
    ),
    "cache_filled_by_a_shared_fixture": Change(
        "@functools.cache\ndef work():\n    spin(«10_000¦200_000»)",
        r"setup\(cpu-time\)",
        test="@pytest.fixture(autouse=True, scope='session')\ndef filled():\n    app.work()\n" + MARKED,
    ),
}
IN_HARDWARE = {
    "cache_misses": Change(
        "def work(table, rows):\n    table.take(rows >> «12¦0»)",
        "cpu-time",
        "table.take",
        """
        def test(pmu):
            import numpy
            rows = numpy.random.default_rng(1).integers(30_000_000, size=1_000_000)
            pmu(app.work, numpy.ones(30_000_000, "int64"), rows)
        """,
    ),
    "branch_misses": Change(
        "def work(add, mixed, ordered):\n    values = «ordered¦mixed»\n    add(values, where=values > 0.5)",
        "cpu-time",
        "add(values",
        """
        def test(pmu):
            import numpy
            mixed = numpy.random.default_rng(1).random(200_000)
            pmu(app.work, numpy.add.reduce, mixed, numpy.sort(mixed))
        """,
    ),
}


def write(library, changes, side):
    library.write("shelf/__init__.py", "")
    for name, change in changes.items():
        source = re.sub("«(.*?)¦(.*?)»", lambda found: found[1 + side], change.code)
        library.write(f"shelf/{name}_.py", f"{HEADER}{SPIN}{source}\n")
        test = textwrap.dedent(change.test)
        library.write(f"tests/test_{name}.py", f"{HEADER}import pytest, shelf.{name}_ as app\n{test}\n")


def changed(library, changes):
    library.write("pytest.ini", "[pytest]\npythonpath = .\n")
    write(library, changes, 0)
    library.commit("First")
    write(library, changes, 1)
    return library


def rows_by_change(library):
    rows = {}
    for row in library.report()["rows"]:
        rows.setdefault(re.match(r"tests/test_(\w+)\.py", row["test"])[1], []).append(row)
    return rows


def check_red(library, changes, result):
    result.expect(1, failed=len(changes))
    for name, rows in rows_by_change(library).items():
        change = changes[name]
        red = [
            row for row in rows if row["verdict"] == "regressed" and re.fullmatch(change.figure, row["name"])
        ]
        assert red, f"{name}:\n{result.out}"
        assert "improved" not in {row["verdict"] for row in rows}, f"{name}:\n{result.out}"
        if change.culprit:
            culprit = red[0]["culprits"][0]
            said = [culprit["function"], *(line["text"] for line in culprit["lines"][:1])]
            assert change.culprit in " ".join(said), f"{name}:\n{result.out}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [IN_PROCESSES, IN_MEMORY, IN_TIME, ELSEWHERE, IN_HARDWARE],
    ids=["processes", "memory", "time", "elsewhere", "hardware"],
)
def test_what_costs_more_is_red_and_never_improved(library, changes):
    with tempfile.TemporaryDirectory() as short:  # for the path of a fork server's socket
        library.project.env["TMPDIR"] = short
        check_red(changed(library, changes), changes, library.gate("--pmu-report=report.json"))


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_under_valgrind_the_clock_stands_in_for_the_estimate(library):
    changes = {"kernel": IN_TIME["kernel"], "moved_into_a_pool": IN_PROCESSES["moved_into_a_pool"]}
    options = ("--pmu-report=report.json", "--pmu-backend=valgrind", "--pmu-events=instructions")
    check_red(changed(library, changes), changes, library.gate(*options))
    names = {row["name"] for row in library.report()["extras"]}
    assert "peak-memory" in names and "estimated-cycles" not in names


@pytest.mark.slow
def test_with_a_stored_baseline_memory_and_sleeps_are_gated_and_no_time_is(library):
    changes = {**IN_MEMORY, "child": IN_PROCESSES["memory_of_a_child"]}
    changes["sleep"] = Change("def work():\n    time.sleep(«0.002¦0.2»)", "blocked-time")
    library.write("pytest.ini", "[pytest]\npythonpath = .\npmu_events = bytecodes\n")
    write(library, changes, 0)
    library.project.pytest("--pmu-record=base.pmu").expect(0)
    write(library, changes, 1)
    check_red(library, changes, library.project.pytest("--pmu-compare=base.pmu", "--pmu-report=report.json"))
    assert "cpu-time" not in library.project.read("report.json").replace("Only cpu-time", "")


@pytest.mark.slow
def test_with_a_stored_baseline_the_work_of_a_pool_fails_with_the_remedy(library):
    changes = {
        "pool": Change("def work(pool):\n    pool.apply(spin, [30_000])", "", "", POOL.format(method="fork"))
    }
    library.write("pytest.ini", "[pytest]\npythonpath = .\npmu_events = bytecodes\n")
    write(library, changes, 0)
    # A pool's own threads spin for as long as the machine lets them.
    test = library.project.read("tests/test_pool.py") + "pytestmark = pytest.mark.pmu(threads=False)\n"
    library.write("tests/test_pool.py", test)
    library.project.pytest("--pmu-record=base.pmu").expect(0)
    library.project.pytest("--pmu-compare=base.pmu").expect(1).says("is not counted", "children=False")
    library.write("tests/test_pool.py", test.replace("threads=False", "threads=False, children=False"))
    library.project.pytest("--pmu-compare=base.pmu").expect(0, passed=1)


@pytest.mark.slow
def test_the_printed_line_accepts_a_time_and_the_figures_can_be_left_out_or_widened(library):
    changed(library, {"kernel": IN_TIME["kernel"]})
    library.gate("--pmu-also=peak-memory").expect(0)
    library.gate("--pmu-tolerance=cpu-time=9000%", "--pmu-tolerance=wall-time=9000%").expect(0)
    library.accept(library.gate().expect(1).says("cpu-time rose", "(sampled)"))
    library.gate().expect(0).says("1 accepted")


@pytest.mark.slow
def test_a_leak_in_the_same_work_names_the_edited_function(library):
    source = "kept = []\ndef work():\n    kept.append(bytes(50_000 + len(kept)))\n    del kept[«1¦99»:]"
    changed(library, {"leak": Change(source, "")})
    library.gate().expect(1).says("retained-bytes rose", "it ran edited code: work (shelf/leak_.py:6)")


@pytest.mark.slow
def test_more_work_in_less_time_is_red_and_says_so(library):
    source = "def work():\n    for _ in range(«100¦200»):\n        pass\n    spin(«30_000¦1»)"
    changed(library, {"faster": Change(source, "")})
    library.gate().expect(1).says("bytecodes rose", "it takes less time all the same")


@pytest.mark.slow
def test_a_test_that_runs_once_does_so_in_each_process_and_is_timed(library):
    source = "calls = []\ndef work():\n    calls.append(1)\n    open({!r}, 'a').write(str(len(calls)))\n"
    log = library.temporary.parent / "log"
    test = MARKED.replace("pmu", "pmu(rounds=1, warmup=0)")
    changes = {
        "once": Change(source.format(str(log)) + "    spin(«5000¦80_000»)", r"first\(cpu-time\)", "", test)
    }
    check_red(changed(library, changes), changes, library.gate("--pmu-report=report.json"))
    assert set(log.read_text()) == {"1"}


OWNERS = {
    "a module's port": "server = socket.socket()\nserver.bind(('127.0.0.1', {port}))\nserver.listen()",
    "a module's lock": "import fcntl\nfile = open({path!r}, 'w')\nfcntl.flock(file, fcntl.LOCK_EX)",
    "a process's lock": "import fcntl\nfile = open({path!r}, 'w')\nfcntl.lockf(file, fcntl.LOCK_EX)",
    "a shared fixture's port": """
        @pytest.fixture(scope="session", autouse=True)
        def server():
            return socket.create_server(("127.0.0.1", {port}))
    """,
    "a file from pytest's start to its end": """
        def pytest_sessionstart():
            open({path!r}, "x").close()

        def pytest_sessionfinish():
            os.unlink({path!r})
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("owner", OWNERS)
def test_what_only_one_side_can_own_at_a_time_keeps_working(library, owner, unused_port):
    source = textwrap.dedent(OWNERS[owner]).format(
        port=unused_port, path=str(library.temporary.parent / "owned")
    )
    # pytest's own process imports it too, and so must own nothing.
    guarded = "if os.getcwd() != {!r}:\n{}".format(str(library.project.path), textwrap.indent(source, "    "))
    library.write("conftest.py", f"{HEADER}import pytest\n{guarded}\n")
    changes = {"kernel": IN_TIME["kernel"]}
    check_red(changed(library, changes), changes, library.gate("--pmu-report=report.json"))


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_test_keeps_its_cpus_and_has_neither_our_allocator_nor_fixed_addresses(library):
    log = library.temporary.parent / "log"
    source = f"""def work():
        facts = len(os.sched_getaffinity(0)), "pytest_pmu_allocator" in open("/proc/self/maps").read()
        print(*facts, int(open("/proc/self/personality").read(), 16), file=open({str(log)!r}, "a"))"""
    changed(library, {"facts": Change(source, "")}).gate("--pmu-tolerance=100%").expect(0)
    assert log.read_text().splitlines()[-1] == f"{len(os.sched_getaffinity(0))} False 0"


@pytest.mark.slow
def test_a_test_that_only_today_fails_natively_has_left_the_gate(library):
    source = "import gc\ndef work():\n    assert «True¦not gc.isenabled()»"
    test = "@pytest.mark.pmu(also='cpu-time', tolerance='100%')\ndef test():\n    app.work()\n"
    result = changed(library, {"fails": Change(source, "", "", test)}).gate().expect(1)
    result.says("it fails when it runs natively", "AssertionError", "not-compared")


@pytest.mark.slow
def test_the_recipe_for_rises_that_add_up(library):
    (recipe,) = re.findall(r"(?m)^pytest (.*git describe.*)", (ROOT / "docs/recipes.md").read_text())
    library.flat().write("shelf/__init__.py", code(1000))
    library.commit("Release")
    library.git("tag", "v1")
    for steps in range(1004, 1044, 4):
        library.write("shelf/__init__.py", code(steps))
        library.commit("A little more")
    library.gate("--pmu-against=HEAD~1").expect(0, passed=1)
    library.project.run("sh", "-c", f"{shlex.join(map(str, library.gate_argv()))} {recipe}").expect(
        1, failed=1
    )
