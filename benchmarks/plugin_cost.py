"""What the plugin costs a suite, as ratios to pytest without it.

python benchmarks/plugin_cost.py [import] [unused] [bound] [growth]

`unused` counts instructions with valgrind, in a new environment, before and after pip installs the project.
The other ratios are of CPU time. Each is the median over pairs of runs that are made together on one CPU, so
that a busy machine slows both alike. Exits with 1 if a target is missed.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from pytest_pmu.backends.valgrind.backend import ValgrindBackend
from pytest_pmu.model import Scope

ROOT = Path(__file__).resolve().parents[1]
PAIRS = 7
UNUSED_TESTS, UNUSED_TARGET = 500, 1.015
TESTS = 2_000
GROWTH_TESTS = 10_000
BOUND = "import pytest\npytestmark = pytest.mark.pmu('page-faults < 1000')\n"

IMPORT = """
import time
started = time.process_time()
import pytest
between = time.process_time()
import pytest_pmu.plugin, pytest_pmu.plugin.hookspecs
print((time.process_time() - between) / (between - started))
"""

# Under our own tool, since in valgrind's the type attribute cache moves a count by some tenths of a percent.
COUNT = """
import pathlib, sys
from pytest_pmu.backends.valgrind.tool.counting import run_command
_, counted = run_command(pathlib.Path(sys.argv[1]), sys.argv[2:], {"check": True, "capture_output": True})
print(counted.counts["Ir"])
"""

# Loaded by every process that runs tests, a measuring child included.
WATCHER = """
import gc, json, os, pytest

def pytest_runtest_call(item):
    if item.name in ("test_{first}", "test_{last}"):
        gc.collect()
        with open("/proc/self/statm") as statm, open("usage.jsonl", "a") as log:
            resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")
            print(json.dumps([os.getpid(), item.name, len(os.listdir("/proc/self/fd")), resident]), file=log)
"""


class Suite:
    def __init__(self, folder: Path, tests: int, head: str = "") -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.environment = os.environ | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONHASHSEED": "0",
        }
        (self.folder / "pytest.ini").write_text("[pytest]\n")
        bodies = "".join(f"def test_{number}(): pass\n" for number in range(tests))
        (self.folder / "test_trivial.py").write_text(head + bodies)

    def start(self, *options: str) -> subprocess.Popen:
        argv = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
        return subprocess.Popen(argv, cwd=self.folder, env=self.environment, stdout=subprocess.DEVNULL)


def cpu_time(process: subprocess.Popen) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(process.args)} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime


def paired(start, start_peer) -> list[float]:
    ratios = []
    for _ in range(PAIRS + 1):
        ours, peer = start(), start_peer()
        ratios.append(cpu_time(ours) / cpu_time(peer))
    return ratios[1:]  # the first pair compiles


def judged(title: str, ratios: list[float], target: float) -> bool:
    ratio = statistics.median(ratios)
    print(f"{title}: {ratio:.3f}× ({min(ratios):.3f} to {max(ratios):.3f}; target {target}×)", flush=True)
    return ratio <= target


def import_cost(_folder: Path) -> bool:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    argv = [sys.executable, "-c", IMPORT]
    ratios = [float(subprocess.check_output(argv, env=environment)) for _ in range(PAIRS + 1)]
    return judged("importing the plugin, to importing pytest", ratios[1:], 0.03)


def instructions(python: Path, suite: Suite, *options: str) -> int:
    """Of a run with cached bytecode for all but the tests, as in a new checkout."""
    argv = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    environment = suite.environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    run = partial(subprocess.check_output, cwd=suite.folder, env=environment)
    run(argv)
    shutil.rmtree(suite.folder / "__pycache__")
    logs = Path(tempfile.mkdtemp(dir=suite.folder.parent))
    tool = ValgrindBackend().launcher((), Scope()).command(logs, suite.folder)
    return int(run([*tool, sys.executable, "-c", COUNT, logs, *argv]))


def unused_cost(folder: Path) -> bool:
    """pytest reads the list of a plugin's files even if it is switched off, so that is shown apart."""
    suite, python = Suite(folder, UNUSED_TESTS), folder / "environment/bin/python"
    install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([*install, "pytest"], check=True)
    absent = instructions(python, suite)
    subprocess.run([*install, ROOT], check=True)
    off, on = instructions(python, suite, "-p", "no:pmu"), instructions(python, suite)
    print(f"{UNUSED_TESTS} empty tests: {on:,} instructions, {on / absent:.4f}× those before installing")
    print(f"the same, to those with -p no:pmu: {on / off:.4f}× (target {UNUSED_TARGET}×)", flush=True)
    return on / off <= UNUSED_TARGET


def bound_cost(folder: Path) -> bool:
    marked, unmarked = Suite(folder, TESTS, BOUND), Suite(folder, TESTS)
    ratios = paired(lambda: marked.start("-p", "pmu", "--pmu-strict"), lambda: unmarked.start("-p", "pmu"))
    return judged(f"{TESTS:,} tests with a page-fault bound, to the same unmarked", ratios, 1.5)


def growth_of(folder: Path, head: str, *options: str) -> tuple[int, float]:
    """Descriptors, and bytes for each test, gained after the first tenth, by whichever process gains most."""
    first, last = GROWTH_TESTS // 10, GROWTH_TESTS - 1
    suite = Suite(folder, GROWTH_TESTS, head)
    (suite.folder / "conftest.py").write_text(WATCHER.format(first=first, last=last))
    cpu_time(suite.start("-p", "pmu", *options))
    rows = map(json.loads, (suite.folder / "usage.jsonl").read_text().splitlines())
    usage = {(pid, test): figures for pid, test, *figures in rows}
    ends = [(usage[pid, f"test_{first}"], usage[pid, f"test_{last}"]) for pid in {pid for pid, _ in usage}]
    return max(b[0] - a[0] for a, b in ends), max(b[1] - a[1] for a, b in ends) / (last - first)


def growth(folder: Path) -> bool:
    """pytest keeps every report, with the figures as its properties, and a recording holds its session."""
    _, peer = growth_of(folder, "")
    met = True
    for title, options in (
        ("plain", ()),
        ("recording", ("--pmu-record", "--pmu-rounds=1", "--pmu-warmup=0")),
    ):
        descriptors, memory = growth_of(folder, BOUND, "--pmu-strict", *options)
        print(
            f"{GROWTH_TESTS:,} measured tests, {title}: {descriptors} more descriptors (target 0); "
            f"{memory:,.0f} bytes a test, {memory / peer:.2f}× of the {peer:,.0f} of unmarked tests",
            flush=True,
        )
        met &= descriptors <= 0
    return met


PARTS = {"import": import_cost, "unused": unused_cost, "bound": bound_cost, "growth": growth}


def main() -> int:
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"no such part: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        met = [PARTS[name](Path(folder)) for name in sys.argv[1:] or PARTS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
