"""The most resident memory under our allocator, against that of a plain Python on glibc's, in one run."""

import os
import subprocess
import sys
from pathlib import Path

from pytest_pmu.native.allocator import find_allocator

MB = 1_000_000
CHANGING_SIZES = """
for step in range(28):
    size = int(1000 * 110 ** (step / 27))
    len([b"x" * size for _ in range(100_000_000 // size)])
"""
# As often as a recording runs each test.
PANDAS = """
import pytest
for _ in range(13):
    assert pytest.main(["-p", "pmu", "-p", "no:cacheprovider", "--pmu-disable", "-q"]) == 0
"""
WORKLOADS = {"100 MB in each of 28 block sizes": CHANGING_SIZES, "the pandas suite": PANDAS}


def most_resident(program, variables):
    process = subprocess.Popen(
        [sys.executable, "-B", "-c", program],
        cwd=Path(__file__).parent / "gate/suites/pandas_report",
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed:\n{program}")
    return usage.ru_maxrss * 1024


def main():
    allocator = find_allocator()
    if isinstance(allocator, str):
        sys.exit(allocator)
    print(f"{'':36}{'glibc':>8}{'ours':>8}{'ratio':>7}   target: 3 times, plus 50 MB")
    met = True
    for name, program in WORKLOADS.items():
        plain, ours = most_resident(program, {}), most_resident(program, allocator.environment())
        print(f"{name:36}{plain // MB:5} MB{ours // MB:5} MB{ours / plain:7.2f}")
        met &= ours <= 3 * plain + 50 * MB
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
