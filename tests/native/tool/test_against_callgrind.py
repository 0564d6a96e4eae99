"""The tool and callgrind count the same instructions."""

import re

import pytest

from tests.native.tool.running import run_script

# Neither allocates nor copies, so that the heap's state and the size of a copy make no difference.
WORK = """
    import re, zlib
    from functools import partial
    from pytest_pmu.backends.valgrind import client

    def interpret(numbers=(3, 1, 4, 1, 5) * 200):
        total = 0
        for number in numbers:
            total = (total + abs(number)) % 100
    WORKLOADS = [
        tuple,
        loop_of(100_000),
        interpret,
        partial(zlib.crc32, bytes(range(256)) * 100),
        partial(max, [n * 7919 % 250 for n in range(5000)]),
        partial(str.count, "a needle in hay " * 2000, "needle"),
    ]
    def between(begin, work, end):
        begin(); work(); end()
    for work in WORKLOADS * 12: between(tuple, work, tuple)
"""
UNDER_THE_TOOL = """
    counter = RegionCounter(Scope(), FOLDER, profile=False)
    for number, work in [*enumerate(WORKLOADS)] * 2:
        counter.prepare()
        between(counter.begin, work, counter.end)
        keep(str(number), counter.collect())
    # What differs between architectures besides.
    results["python"] = describe_python(FOLDER)
    count("process", partial(os.system, "true"))
"""
UNDER_CALLGRIND = """
    client.request(0x43540004)()
    for work in WORKLOADS * 2:
        between(client.request(0x43540001), work, client.request(0x43540000))
"""


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param("this", marks=pytest.mark.needs("valgrind", "cc")),
        pytest.param("aarch64", marks=pytest.mark.needs("guest")),
    ],
)
def test_raw_counts_agree(tmp_path, machine):
    ours = run_script(tmp_path, WORK + UNDER_THE_TOOL)
    callgrind = ["valgrind", "--tool=callgrind", "--instr-atstart=no", "--skip-plt=no"]
    run_script(tmp_path, WORK + UNDER_CALLGRIND, "--callgrind-out-file=dump", under=callgrind)
    dumps = [(tmp_path / f"dump.{number}").read_text() for number in range(7, 13)]
    theirs = [int(re.search(r"^totals: (\d+)", dump, re.M)[1]) for dump in dumps]
    counts = [ours.count(str(number)) for number in range(6)]
    assert min(theirs[1:]) > 20_000
    assert [count - counts[0] for count in counts] == pytest.approx([n - theirs[0] for n in theirs], abs=100)
    assert ours["python"] == "lines"
    assert ours.count("process") > 50_000
