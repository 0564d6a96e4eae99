"""A `benchmark` fixture that uses neither pytest-pmu nor pytest-benchmark. It writes plain/TEST_FILE.json."""

import json
import re
import resource
import time
import tracemalloc
from functools import partial
from pathlib import Path

import pytest

# A multiple of 2, 3 and 10, so that a cost on every such call weighs in the mean as it does in the long run.
CALLS = 30


def pytest_addoption(parser):
    parser.addoption("--memray-peak", action="store_true", help="take memray's peak, and nothing else")
    parser.addoption("--whole-test", action="store_true", help="time importing, the fixtures and one call")


def write_costs(path, costs):
    Path("plain").mkdir(exist_ok=True)
    Path("plain", f"{path.stem}.json").write_text(json.dumps(costs))


SPENT = []


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """It has one file under --whole-test."""
    start = time.perf_counter()
    report = yield
    if isinstance(collector, pytest.Module):
        SPENT.append(time.perf_counter() - start)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    SPENT.append(report.duration)
    if report.when == "teardown" and item.config.getoption("--whole-test"):
        write_costs(item.path, {"whole test": sum(SPENT), "time": 0})
    return report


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
    # A child's peak begins at that of its parent.
    of_children = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss - resident_peak()
    costs["resident memory"] += max(0, of_children)
    costs["time"] = sum(seconds(call) for _ in range(CALLS)) / CALLS
    tracemalloc.start()
    call()
    costs["memory"] = tracemalloc.get_traced_memory()[1]
    held = tracemalloc.get_traced_memory()[0]
    call()
    costs["retained memory"] = max(0, tracemalloc.get_traced_memory()[0] - held)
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
        if request.config.getoption("--whole-test"):
            return call()
        if request.config.getoption("--memray-peak"):
            costs = memray_peak(call, tmp_path_factory.mktemp("memray") / "capture.bin")
        else:
            costs = plain_costs(call)
        write_costs(request.path, costs)
        return call()

    return measure
