"""A `benchmark` fixture that uses neither pytest-pmu nor pytest-benchmark. It writes plain/TEST_FILE.json."""

import json
import re
import time
import tracemalloc
from functools import partial
from pathlib import Path

import pytest

# A multiple of 2, 3 and 10, so that a cost on every such call weighs in the mean as it does in the long run.
CALLS = 30


def pytest_addoption(parser):
    parser.addoption("--memray-peak", action="store_true", help="take memray's peak, and nothing else")


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def resident_peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def plain_costs(call):
    Path("/proc/self/clear_refs").write_text("5")  # starts this process's peak again from its present size
    start = resident_peak()
    costs = {"first call": seconds(call), "resident memory": resident_peak() - start}
    costs["time"] = sum(seconds(call) for _ in range(CALLS)) / CALLS
    tracemalloc.start()
    call()
    costs["memory"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return costs


def memray_peak(call, capture):
    import memray

    for _ in range(3):
        call()
    # Without trace_python_allocators, it would see Python's small objects only as arenas of 1 MB.
    with memray.Tracker(capture, native_traces=True, trace_python_allocators=True):
        call()
    return {"memray": memray.FileReader(capture).metadata.peak_memory}


@pytest.fixture
def benchmark(request, tmp_path_factory):
    def measure(function, *args, **kwargs):
        call = partial(function, *args, **kwargs)
        if request.config.getoption("--memray-peak"):
            costs = memray_peak(call, tmp_path_factory.mktemp("memray") / "capture.bin")
        else:
            costs = plain_costs(call)
        Path("plain").mkdir(exist_ok=True)
        Path("plain", f"{request.path.stem}.json").write_text(json.dumps(costs))
        return call()

    return measure
