"""What `pytest-pmu diff` costs beside `pytest-benchmark compare`, and how that grows.

    python benchmarks/diff_cost.py        # needs the `bench` extra; exits 1 if a target is missed

Each figure is of a whole process: its mean processor time over runs that take turns, and its peak memory.
(The least time would favour short runs, which alone can fit into a shared machine's quiet moments.) The
peer's files are copies of a result that it has just saved, with statistics only, its smallest form. One test
in a hundred regresses. `diff` runs with -v, so that it prints every row, as the peer does.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path
from statistics import fmean

from pytest_pmu.model import Frame, Measurement, Profile, Reading, Session
from pytest_pmu.sessions.writer import write_session

SIZE, LARGE_SIZE = 10_000, 100_000
# How many functions each profile has, and the form of the files.
CASES = [(0, ".pmu"), (30, ".pmu"), (30, ".jsonl")]
TURNS = [*["peer", SIZE] * 2, LARGE_SIZE, *["peer", SIZE] * 2] * 2
# Per measurement, the large size may cost this much more than the small one and still count as linear.
LINEAR_WITHIN = 1.25
FRAMES = [
    Frame(f"function_{n}", file=f"src/library/module_{n % 40}.py", line=n, own=True) for n in range(2000)
]


def id_of(number):
    return f"tests/test_module_{number % 100}.py::test_case[{number}]"


def measurement(number, slower, functions):
    chance = random.Random(number)
    costs = {(frame,): chance.randrange(1000, 100_000) for frame in chance.sample(FRAMES, functions or 1)}
    if slower:
        costs[next(iter(costs))] += sum(costs.values()) // 20
    value = sum(costs.values())
    rounds = tuple(value + chance.randrange(50) for _ in range(5))
    reading = Reading(
        "instructions", value, None, "exact", "", "valgrind", value + 900, rounds=rounds, noise=50
    )
    conditions = {"Python build": "CPython 3.11.9 (GCC 12.2.0)", "libc": "glibc 2.36"}
    profiles = (Profile("instructions", costs),) if functions else ()
    return Measurement(id_of(number), None, "valgrind", (reading,), conditions, profiles=profiles)


def write_sessions(folder, size, functions, suffix):
    for name in ("base", "new"):
        measurements = (measurement(n, name == "new" and n % 100 == 0, functions) for n in range(size))
        write_session(folder / f"{name}{size}{suffix}", Session({}, tuple(measurements)))


def write_peer_results(folder):
    (folder / "test_one.py").write_text("def test_one(benchmark):\n    benchmark(sum, range(100))\n")
    options = ["-q", "--benchmark-save=one", "--benchmark-max-time=0.01"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=folder, check=True, capture_output=True)
    saved = json.loads(next(folder.glob(".benchmarks/*/*.json")).read_text())
    (one,) = saved["benchmarks"]
    saved["benchmarks"] = [one | {"name": f"test_case[{n}]", "fullname": id_of(n)} for n in range(SIZE)]
    for name in ("base", "new"):
        (folder / f"{name}.json").write_text(json.dumps(saved, indent=4))


def prepare(write, *arguments):
    """In another process: a child's peak memory starts from its parent's."""
    process = Process(target=write, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def cost(folder, size, expected_status, *argv):
    with (folder / "out").open("wb") as out:
        process = subprocess.Popen([sys.executable, "-m", *argv], cwd=folder, stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    with (folder / "out").open("rb") as out:
        rows = sum(b"test_case[" in line for line in out)
    assert process.returncode == expected_status and rows >= size, "it did not do the work"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def costs(folder, functions, suffix):
    """Seconds and MiB: the peer's, and ours at each size."""
    commands = {"peer": (SIZE, 0, "pytest_benchmark", "compare", "base.json", "new.json")}
    for size in (SIZE, LARGE_SIZE):
        prepare(write_sessions, folder, size, functions, suffix)
        commands[size] = (size, 1, "pytest_pmu", "diff", "-v", f"base{size}{suffix}", f"new{size}{suffix}")
    runs = {name: [] for name in commands}
    for name in TURNS:
        runs[name].append(cost(folder, *commands[name]))
    return [tuple(map(fmean, zip(*each, strict=True))) for each in runs.values()]


def main():
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(write_peer_results, folder)
        for functions, suffix in CASES:
            peer, small, large = costs(folder, functions, suffix)
            time, memory = (more / less * SIZE / LARGE_SIZE for less, more in zip(small, large, strict=True))
            print(f"pytest-pmu diff of {suffix} files, with the costs of {functions} functions in each")
            print(f"  pytest-benchmark compare, {SIZE:,}: {peer[0]:.2f} s, {peer[1]:.0f} MiB")
            print(f"  {SIZE:,}: {small[0]:.2f} s, {small[1]:.0f} MiB; {small[0] / peer[0]:.2f}× the peer")
            print(f"  {LARGE_SIZE:,}: {large[0]:.2f} s, {large[1]:.0f} MiB")
            print(f"  per measurement, {time:.2f}× the time and {memory:.2f}× the memory of the smaller size")
            met &= small[0] < peer[0] and max(time, memory) <= LINEAR_WITHIN
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
