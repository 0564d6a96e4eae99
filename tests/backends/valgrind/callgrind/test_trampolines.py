"""The hook under real callgrind, without pytest around it."""

import json
import sys

import pytest

from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind
from tests.support.needs import X86_64_WITH_THE_GIL
from tests.support.project import Project

pytestmark = [
    pytest.mark.needs("valgrind"),
    pytest.mark.skipif(not X86_64_WITH_THE_GIL, reason="needs x86-64 and the GIL"),
]

WORK = """
    import ctypes, threading, tracemalloc
    from pytest_pmu.abi.machine_code import executable

    # dec rdi; jnz; ret: two instructions a turn
    spin = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(executable(bytes.fromhex("48ffcf 75fb c3")))
    turns = 0

    def leaf(): spin(1000 + turns)
    def other(): spin(1000)
    def nested(): leaf(); other()

    def ping(depth): return leaf() if depth == 0 else pong(depth)
    def pong(depth): other(); ping(depth - 1)
    def recursive(): ping(5)

    def items():
        for _ in range(3): yield leaf()
    def generator(): list(items())

    def fail(): leaf(); raise KeyError
    def raising():
        try: fail()
        except KeyError: other()

    class Thing:
        def __init__(self): leaf()
    def constructing(): Thing()

    def threaded():
        thread = threading.Thread(target=leaf)
        thread.start(); other(); thread.join()

    def allocating(): return [bytes(size) for size in range(1, 3000, 7)]
    def tracing(): tracemalloc.start(); allocating(); tracemalloc.stop()
    def crowded(): nested(); recursive()
"""

# The dumps are read afterwards, outside valgrind.
DRIVER = """
    import os, pickle, sys
    from collections import Counter
    from pathlib import Path
    from pytest_pmu.model import Scope
    from pytest_pmu.backends.valgrind.callgrind import trampolines
    from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind
    from pytest_pmu.backends.valgrind.callgrind.dump import Totals
    from pytest_pmu.backends.protocol import ProcessContext
    import work

    context = ProcessContext(Path.cwd(), ask=lambda _: Totals(Counter(), Counter()))
    tables = {}

    def measure(label, function):
        meter = Callgrind().open((), Scope(), context, "instead of counts")
        meter.prepare()
        meter.begin(); function(); meter.end()
        tables[label] = trampolines.call_table_in(meter.collect().raw_profile)

    names = ["nested", "recursive", "generator", "raising", "constructing", "allocating"]
    for name in names * 10:
        getattr(work, name)()
    for label, work.turns in (("first", 0), (0, 0), (50_000, 50_000)):
        for name in names:
            measure(f"{name} {label}", getattr(work, name))
        holes = [bytes(size) for size in range(5000)][::3]
    measure("tracing", work.tracing)
    large = trampolines.trampolines()
    small = trampolines.Trampolines(trampolines.code_offset(), contexts=3)
    trampolines.trampolines = lambda: small
    measure("crowded", work.crowded)
    trampolines.trampolines = lambda: large
    for work.turns in (0, 50_000):  # last, since a thread works on after its join
        measure(f"threaded {work.turns}", work.threaded)
    Path("tables").write_bytes(pickle.dumps((os.getpid(), tables)))
    os._exit(0)
"""

READER = """
    import json, pickle
    from pathlib import Path
    from pytest_pmu.backends.valgrind.callgrind.dump import read_totals
    from pytest_pmu.backends.valgrind.callgrind.functions import profile_of
    from pytest_pmu.backends.valgrind.callgrind.python_costs import python_profile

    pid, tables = pickle.loads(Path("tables").read_bytes())
    found = {}
    for number, (label, table) in enumerate(tables.items(), 1):
        profile = python_profile(table, [Path(f"dump.{pid}.{number}").read_text()], Path.cwd())
        found[label] = {" ".join(f.function for f in stack if f.own): 0 for stack in profile.costs}
        for stack, cost in profile.costs.items():
            found[label][" ".join(f.function for f in stack if f.own)] += cost
        text = Path(f"dump.{pid}.{number}").read_text()
        native = profile_of([0], lambda _: text, Path.cwd())
        found.setdefault("sums", []).append((sum(native.costs.values()), read_totals(text).adjusted["Ir"]))
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trampolines"))
    for name, source in (("work.py", WORK), ("driver.py", DRIVER), ("reader.py", READER)):
        project.write(name, source)
    project.env |= Callgrind().environment()
    project.run(*Callgrind().command(project.path, project.path), sys.executable, "driver.py").expect(0)
    return json.loads(project.run(sys.executable, "reader.py").expect(0).out)


def growth(costs, name):
    """By stack, of those that changed by more than the interpreter's adapting explains."""
    before, after = costs[f"{name} 0"], costs[f"{name} 50000"]
    assert before.keys() == after.keys()
    return {
        stack: after[stack] - before[stack] for stack in after if abs(after[stack] - before[stack]) > 2000
    }


@pytest.mark.parametrize(
    ("name", "stack", "calls"),
    [
        ("nested", "measure nested leaf", 1),
        ("recursive", "measure recursive ping leaf", 1),
        ("generator", "measure generator items leaf", 3),
        ("raising", "measure raising fail leaf", 1),
        ("constructing", "measure constructing Thing.__init__ leaf", 1),
    ],
)
def test_known_work_goes_to_its_function_and_to_no_other(costs, name, stack, calls):
    assert growth(costs, name) == {stack: pytest.approx(100_000 * calls, abs=300)}


def test_native_functions_add_up_to_the_count(costs):
    parts, wholes = zip(*costs["sums"], strict=True)
    assert parts == pytest.approx(wholes, rel=0.002)


def test_recursion_is_folded(costs):
    below = {stack.removeprefix("measure recursive ") for stack in costs["recursive 0"] if "ping" in stack}
    assert below == {"ping", "ping pong", "ping pong other", "ping leaf"}
    assert costs["recursive 0"]["measure recursive ping pong other"] > 5 * 2000


def test_a_thread_has_a_stack_of_its_own(costs):
    assert growth(costs, "threaded")["measure leaf"] == pytest.approx(100_000, abs=300)
    assert costs["threaded 50000"]["measure threaded other"] < 10_000


def test_the_state_of_the_heap_does_not_show(costs):
    before, after = (sum(costs[f"allocating {turns}"].values()) for turns in (0, 50000))
    assert after == pytest.approx(before, rel=0.002)


def test_tracemalloc_can_hook_the_allocator_too(costs):
    assert "measure tracing allocating" in costs["tracing"]


def test_calls_that_find_the_table_full_are_charged_to_their_callers(costs):
    crowded = costs["crowded"]
    assert set(crowded) == {"measure", "measure crowded", "measure crowded nested"}
    for stack, alone in (("measure crowded nested", "nested 50000"), ("measure crowded", "recursive 50000")):
        assert crowded[stack] == pytest.approx(sum(costs[alone].values()), rel=0.03)
