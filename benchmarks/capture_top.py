"""`capture top` against `perf report` on the same 500,000 real samples, and on ten times as many.

    python benchmarks/capture_top.py

It needs perf and a C compiler, and takes about three minutes. The exit status is 1 if a target is missed.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pytest_pmu.abi.records import kinds
from pytest_pmu.perfdata.reader import reading
from pytest_pmu.perfdata.writer import Writer

SAMPLES = 500_000
REPEATS = 15
MOST_MEGABYTES = 200

PYTHON_WORK = """
import json, re, time, zlib
rows = [{"a": n, "b": str(n)} for n in range(2000)]
while time.process_time() < 6:
    text = json.dumps(rows)
    json.loads(text), re.findall(r"\\d+", text), sorted(text), zlib.compress(text.encode())
"""
C_WORK = """
#include <time.h>
static volatile long sink;
void leaf(long n) { while (n--) sink += n; }
void descend(int depth) { leaf(3000); if (depth) descend(depth - 1); }
int main(void) { while (clock() < 6 * CLOCKS_PER_SEC) descend(8); }
"""


def record(folder, name, options, command):
    path = folder / f"{name}.recorded"
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "20000", *options, "-o", path]
    subprocess.run([*perf, "--", *command], check=True)
    return path


def resized(path, samples, level):
    """The recording with its samples repeated to exactly this number."""
    target = path.with_suffix(f".{samples}")
    with path.open("rb") as file, reading(file, path.name) as reader, closing(Writer(level=level)) as writer:
        items = list(reader.items())
        again = [item for item in items if item.kind in (kinds.SAMPLE, kinds.FINISHED_ROUND)]
        for item in itertools.chain(items, itertools.cycle(again)):
            if item.kind == kinds.SAMPLE and len(item) >= samples:
                writer.add(item.kind, b"".join(raw.data for raw in itertools.islice(item.records(), samples)))
                break
            samples -= len(item) if item.kind == kinds.SAMPLE else 0
            writer.add(item.kind, item.data)
        with target.open("wb") as output:
            writer.finish(reader.header, output)
    return target


def cost(argv):
    """Seconds, and megabytes at the peak."""
    start = time.perf_counter()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, argv
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def top(path):
    return cost([sys.executable, "-m", "pytest_pmu", "capture", "top", path])


def report(path):
    return cost(["perf", "report", "-i", path, "--stdio", "--no-children", "-g", "none", "--sort", "dso,sym"])


def measure(name, recorded, level):
    small = resized(recorded, SAMPLES, level)
    pairs = [(top(small)[0], report(small)[0]) for _ in range(REPEATS)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    large = resized(recorded, 10 * SAMPLES, level)
    seconds, megabytes = min(top(large) for _ in range(4))
    large.unlink()
    print(
        f"{name}: {ours:.2f} s against perf's {theirs:.2f} s = {ours / theirs:.2f}× (target 1); "
        f"ten times the samples: {seconds / ours:.1f}× the time (target 10), "
        f"{megabytes:.0f} MB (target {MOST_MEGABYTES})"
    )
    return ours <= theirs and seconds <= 10 * ours and megabytes < MOST_MEGABYTES


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = folder / "work"
        subprocess.run(["cc", "-g", "-x", "c", "-", "-o", program], input=C_WORK, text=True, check=True)
        interpreter = [sys.executable, "-c", PYTHON_WORK]
        python = record(folder, "python", [], interpreter)
        met = [
            measure("Python", python, None),
            measure("Python, zstd", python, 1),
            measure("Python with call chains", record(folder, "deep", ["-g"], interpreter), None),
            # With so few functions to look up, perf takes little longer than Python takes to start.
            measure("C", record(folder, "flat", [], [program]), None),
            measure("C with call chains", record(folder, "chains", ["-g"], [program]), None),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
