"""A command-line program in any language, with all that it starts. Put yours in the place of `sort`."""

import os

import pytest

LINES = [f"{number * 7919 % 10_000:04}" for number in range(10_000)]


# Each run is a new process, so there is little to warm up.
@pytest.mark.pmu("instructions < 100M", tolerance="2%", warmup=0, rounds=2)
def test_sort(pmu):
    done = pmu.command(
        ["sort"],
        input="\n".join(LINES),
        env={**os.environ, "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == sorted(LINES)
