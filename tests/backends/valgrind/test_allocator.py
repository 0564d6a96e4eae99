"""Our allocator in a run of pytest under valgrind: valid code works, and its counts stay comparable."""

import os
import shutil

import pytest

from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION
from pytest_pmu.native.build import SOURCES
from tests.support.needs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.needs("valgrind", "allocator")]
VALGRIND = "--pmu-backend=valgrind"

MUCH_MEMORY = """
    import numpy as np, pytest

    @pytest.mark.pmu
    def test_resize():
        array = np.ones(600_000)
        array.resize(1_200_000, refcheck=False)
        assert array[599_999] == 1 and array[600_000] == 0

    @pytest.mark.pmu
    def test_array_that_grows():
        assert np.fromiter(iter(range(1_100_000)), "i8")[-1] == 1_099_999

    def fill(size):
        return len([bytearray(size) for _ in range(60_000_000 // size)])

    def resident():
        return int(open("/proc/self/status").read().partition("VmRSS:")[2].split()[0]) * 1024

    def test_changing_sizes(pmu):
        before = resident()
        pmu.run(lambda: [fill(size) for size in range(30_000, 120_000, 15_000)], warmup=9, rounds=4)
        assert resident() - before < 200_000_000
"""


def test_large_arrays_can_grow_and_giving_memory_back_moves_no_count(project):
    project.write("test_it.py", MUCH_MEMORY)
    project.pytest(VALGRIND, "--pmu-record=base.pmu", "--pmu-also=none").expect(0, passed=3)
    (changing,) = (each for each in project.measurements("base.pmu") if "sizes" in each["test"])
    rounds = changing["readings"][0]["rounds"]
    assert max(rounds) - min(rounds) < 0.0005 * min(rounds)


SMALL = """
    def work():
        names = [f"name {number}" for number in range(300)]
        return bytes(400), sorted(names), {object() for _ in range(3)}

    def test_it(pmu): pmu(work)
"""


def test_a_baseline_holds_until_the_cost_of_a_call_changes(project, tmp_path):
    project.write("test_it.py", SMALL)
    project.pytest(VALGRIND, "--pmu-record=base.pmu").expect(0, passed=1)
    (recorded,) = project.measurements("base.pmu")
    assert recorded["conditions"][ALLOCATOR_CONDITION].startswith("malloc 68, free 33, calloc 92/162, ")

    # A copy of the package with another allocator, which is built by a compiler with other habits.
    package = shutil.copytree(ROOT / "pytest_pmu", tmp_path / "copy" / "pytest_pmu")
    source = package / SOURCES.name / "allocator.c"
    source.write_text(source.read_text().replace("counts.calls++;", 'counts.calls++; __asm__("nop");'))
    compiler = project.write(
        "bin/cc", f'#!/bin/sh\nexec {shutil.which("cc")} "$@" -O1 -fno-omit-frame-pointer\n'
    )
    compiler.chmod(0o755)
    project.env["PATH"] = f"{compiler.parent}{os.pathsep}{project.env['PATH']}"
    project.env.update(PYTHONPATH=str(package.parent), XDG_CACHE_HOME=str(tmp_path / "cache"))
    project.pytest("--pmu-compare=base.pmu", "--pmu-tolerance=0.1%").expect(0, passed=1)

    source.write_text(source.read_text().replace("PRICE(33)", "PRICE(34)"))
    project.pytest("--pmu-compare=base.pmu").expect(1, failed=1).says("not comparable", "free 34")
