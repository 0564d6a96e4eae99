"""How many times slower than natively counted code runs under our valgrind tool, in CPU time."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS

from pytest_pmu.backends.valgrind.backend import ValgrindBackend
from pytest_pmu.backends.valgrind.tool.counting import RegionCounter
from pytest_pmu.backends.valgrind.tool.layout_check import describe_python
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Scope

TARGETS = {"the tool": 15, "the tool, with lines": 20}
SIZE, WARM_UPS, ROUNDS, CALLS = 100, 10, 3, 20


def times(mode, folder):
    """In the process that is timed: each workload's least time. With lines, that includes writing them."""
    begin = end = tuple
    if mode != "native":
        assert describe_python(folder) == "lines"
        counter = RegionCounter(Scope(), folder, profile=mode == "lines")
        counter.prepare()
        begin, end = counter.begin, counter.end

    def timed(work):
        started = time.process_time()
        begin()
        for _ in range(CALLS):
            work()
        end()
        return time.process_time() - started

    found = {}
    for name, make in WORKLOADS.items():
        if name.startswith("c_"):  # they need a library that only the gate's suite builds
            continue
        work = make(SIZE)
        for _ in range(WARM_UPS):
            work()
        found[name] = min(timed(work) for _ in range(ROUNDS))
    return found


def run(mode, launcher=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prefix, environment = (
            (launcher.command(folder, folder), launcher.environment()) if launcher else ([], {})
        )
        command = [*prefix, sys.executable, __file__, mode, name]
        return json.loads(subprocess.check_output(command, env={**os.environ, **environment}))


def main():
    tool, with_caches = (
        ValgrindBackend().launcher(EventCatalog().parse(events), Scope())
        for events in ("instructions", "cache-misses,branch-misses")
    )
    if tool.notes:
        sys.exit(tool.notes[0].text)
    native = run("native")
    print(f"Python {sys.version.split()[0]}, {len(native)} workloads, {sum(native.values()):.3f} s natively")
    print(f"{'':36}{'all':>6}{'median':>8}{'worst':>7}{'target':>8}")
    met = True
    for label, mode, launcher in (
        ("the tool", "counts", tool),
        ("the tool, with lines", "lines", tool),
        ("the tool, with caches and branches", "counts", with_caches),
    ):
        found = run(mode, launcher)
        ratios = [found[name] / native[name] for name in native]
        whole = sum(found.values()) / sum(native.values())
        figures = f"{whole:6.1f}{statistics.median(ratios):8.1f}{max(ratios):7.1f}"
        print(f"{label:36}{figures}{TARGETS.get(label, ''):>8}")
        met &= whole <= TARGETS.get(label, whole)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(times(sys.argv[1], Path(sys.argv[2]))))
    else:
        main()
