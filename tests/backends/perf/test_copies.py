"""Copies and fills are counted by their size. Single-stepping counts them as an x86 PMU does, without one."""

import json
import os
import platform
import subprocess
from pathlib import Path

import pytest

from pytest_pmu.backends.perf.copies import tunables_with_loops
from pytest_pmu.backends.perf.steadying import steadied
from pytest_pmu.backends.protocol import COPIES_CONDITION, Terms
from pytest_pmu.native.allocator import find_allocator
from tests.counters import stand_in
from tests.events import machines

pytestmark = pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="needs glibc on x86-64"
)

FUNCTIONS = ("memcpy", "memmove", "memset")
CANNOT_TRACE = 77
# With these, glibc takes `rep` on any CPU.
WITH_REP = "glibc.cpu.hwcaps=Prefer_ERMS:glibc.tune.hwcaps=Prefer_ERMS:glibc.cpu.x86_rep_stosb_threshold=2048"
USERS_OWN = "glibc.malloc.perturb=0"


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    program = tmp_path_factory.mktemp("stepper") / "single_step"
    source = Path(__file__).with_name("single_step.c")
    subprocess.run(["cc", "-O1", "-fno-builtin", "-Wl,-z,now", source, "-o", program], check=True)
    if subprocess.run([program, "1"], capture_output=True).returncode == CANNOT_TRACE:
        pytest.skip("needs ptrace, which is forbidden here")
    return program


def stepped(stepper, variables, sizes):
    """For each function, its instructions at each size."""
    argv = [stepper, *map(str, sizes)]
    output = subprocess.check_output(argv, env=os.environ | variables, text=True)
    lines = [line.split() for line in output.splitlines()]
    return {name: [int(count) for function, _, count in lines if function == name] for name in FUNCTIONS}


@pytest.mark.needs("cc")
def test_without_our_settings_a_larger_copy_is_free(stepper):
    for counts in stepped(stepper, {"GLIBC_TUNABLES": WITH_REP}, [4096, 262_144, 3_000_000]).values():
        assert len(set(counts)) == 1 and counts[0] < 100


@pytest.mark.needs("cc")
@pytest.mark.parametrize(
    ("variables", "sizes"),
    [
        pytest.param({}, [1024, 4096, 32_768, 262_144, 3_000_000], id="as it is"),
        pytest.param({"GLIBC_TUNABLES": WITH_REP}, [1024, 4096, 32_768], id="rep is asked for"),
        pytest.param({"LD_PRELOAD": "libm.so.6"}, [1024, 4096, 32_768], id="no allocator"),
    ],
)
@pytest.mark.slow
def test_in_the_launchers_environment_they_grow_with_the_size(
    stepper, monkeypatch, tmp_path, request, variables, sizes
):
    kernel = stand_in.Kernel(monkeypatch, machines.zen4(tmp_path))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    find_allocator.cache_clear()
    request.addfinalizer(find_allocator.cache_clear)
    ((_, launcher),) = steadied([kernel.catalog.parse("instructions")], Terms(pinned=True, one_run=False))
    for counts in stepped(stepper, launcher.environment(), sizes).values():
        assert counts == sorted(set(counts))
        # No instruction moves more than 64 bytes.
        assert all(count > size / 64 for size, count in zip(sizes, counts, strict=True))


def test_the_users_other_tunables_are_kept():
    merged = tunables_with_loops(f"{USERS_OWN}:glibc.cpu.hwcaps=-AVX2,Prefer_ERMS")
    assert merged.startswith(f"{USERS_OWN}:glibc.cpu.hwcaps=-AVX2,-ERMS,-Prefer_ERMS,")
    assert tunables_with_loops(merged) == merged


TESTS = """
    import json, os, subprocess, pytest

    SHOW = ["/bin/sh", "-c", "echo $GLIBC_TUNABLES"]

    def look(pmu, name):
        with pmu.measure():
            child = subprocess.check_output(SHOW)
        seen = {
            "child": child,
            "command": pmu.command(SHOW, capture_output=True).stdout,
            "own env": pmu.command(SHOW, capture_output=True, env={b"A": b"b"}).stdout,
        }
        assert b"perturb" in seen["child"] and b"perturb" in seen["command"]
        with open(f"{name}.log", "a") as log:
            print(json.dumps([place for place in seen if b"rep_movsb" in seen[place]]), file=log)

    @pytest.mark.pmu(events="instructions")
    def test_exact(pmu): look(pmu, "exact")

    @pytest.mark.pmu(events="cycles")
    def test_cycles(pmu): look(pmu, "cycles")

    @pytest.mark.pmu(events="cycles,instructions")
    def test_both(pmu): look(pmu, "both")
"""
EVERYWHERE, IN_COMMANDS, NOWHERE = ["child", "command", "own env"], ["command", "own env"], []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--pmu-record=a.pmu"], {"exact": [EVERYWHERE], "cycles": [NOWHERE], "both": [NOWHERE, EVERYWHERE]}),
        ([], {"exact": [IN_COMMANDS], "cycles": [NOWHERE], "both": [NOWHERE]}),
    ],
    ids=["recording", "plain run"],
)
def test_only_passes_of_exact_events_have_the_settings(project, options, expected):
    stand_in.install(project)
    project.env["GLIBC_TUNABLES"] = USERS_OWN
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-also=none", *options).expect(0, passed=3)
    for name, passes in expected.items():
        seen = list(map(json.loads, dict.fromkeys(project.read(f"{name}.log").splitlines())))
        assert seen[: len(passes)] == passes  # later runs only take profiles


GROWING = """
    import os, pytest

    def copy(kernel):
        kernel.work(50_000 if "rep_movsb" in os.environ.get("GLIBC_TUNABLES", "") else 40)

    @pytest.mark.pmu("instructions < 1000", "cycles < 1000")
    def test_bound_of_its_own(kernel): copy(kernel)

    @pytest.mark.pmu("instructions == cycles")
    def test_shared_bound(kernel): copy(kernel)
"""


def test_without_the_allocator_the_figure_and_its_bound_are_still_by_size(project):
    stand_in.install(project)
    project.env["LD_PRELOAD"] = "libm.so.6"
    project.write("test_it.py", GROWING)
    result = project.pytest("--pmu-record=a.pmu", "--pmu-also=none").expect(1, passed=1, failed=1)
    assert "cycles was" not in result.says("instructions was 50,000").out
    assert project.values("a.pmu", "instructions")["test_shared_bound"] == 50_000
    assert project.values("a.pmu", "cycles")["test_shared_bound"] == 40


def test_a_baseline_that_was_counted_without_them_is_not_comparable(project):
    stand_in.install(project)
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it(kernel): kernel.work(1000)")
    project.pytest("--pmu-record=a.jsonl", "--pmu-also=none").expect(0)
    lines = list(map(json.loads, project.read("a.jsonl").splitlines()))
    (conditions,) = (line["conditions"] for line in lines if line.get("record") == "conditions")
    del conditions[COPIES_CONDITION], conditions["libc"]
    project.write("older.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
    result = project.pytest("--pmu-compare=older.jsonl", "--pmu-also=none").expect(1)
    result.says("not-comparable", "large copies differs: none in the baseline, by size now")
