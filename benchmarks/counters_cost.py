"""What one measurement costs, as a ratio to the plainest way of doing it from Python.

python benchmarks/counters_cost.py

The peer enables a group of four software events, disables it and reads it: `fcntl.ioctl` twice and `os.read`.
Exits with 1 if a target is missed.
"""

import fcntl
import os
import statistics
import sys
import time

from pytest_pmu import Counters
from pytest_pmu.abi import constants as abi
from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.counters.group import KernelGroup, pack_group
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Scope

EVENTS = "task-clock,page-faults,minor-faults,major-faults"
TARGET = 0.7
CALLS = 150
ROUNDS = 301


def bare():
    members = [
        {**group.events[0].encodings[0].attr, "exclude_kernel": 1} for group in EventCatalog().parse(EVENTS)
    ]
    group = KernelGroup(pack_group(members))
    ioctl, read, fd, size = fcntl.ioctl, os.read, group.fds[0], group.size
    enable, disable = abi.PERF_EVENT_IOC_ENABLE, abi.PERF_EVENT_IOC_DISABLE
    started = time.perf_counter()
    for _ in range(CALLS):
        ioctl(fd, enable, 0)
        ioctl(fd, disable, 0)
        read(fd, size)
    return time.perf_counter() - started


def opened():
    """Closed again by its caller's return, so that it cannot slow the peer's switching."""
    counters = Counters(EVENTS)
    with counters as counts:
        pass
    if len(counts) != 4:
        sys.exit(f"cannot count here: {counts.reading('task-clock').reason}")
    return counters


def with_block():
    counters = opened()
    started = time.perf_counter()
    for _ in range(CALLS):
        with counters:
            pass
    return time.perf_counter() - started


def start_and_stop():
    counters = opened()
    started = time.perf_counter()
    for _ in range(CALLS):
        counters.start()
        counters.stop()
    return time.perf_counter() - started


def with_block_and_look_up():
    counters = opened()
    started = time.perf_counter()
    for _ in range(CALLS):
        with counters as counts:
            pass
        counts["page-faults"]
    return time.perf_counter() - started


def fresh_meter():
    """What each test with a page-fault bound pays to the back end."""
    backend, groups, scope = PerfBackend(), EventCatalog().parse("page-faults"), Scope()
    started = time.perf_counter()
    for _ in range(CALLS):
        meter = backend.open(groups, scope)
        meter.prepare()
        meter.begin()
        meter.end()
        meter.collect()
        meter.close()
    return time.perf_counter() - started


def main():
    targets = {with_block: TARGET, start_and_stop: TARGET, with_block_and_look_up: None, fresh_meter: None}
    missed = False
    for way, target in targets.items():
        # Side by side in short turns, so that a busy spell slows both.
        pairs = [(way(), bare()) for _ in range(ROUNDS if target else ROUNDS // 5)]
        ratio = statistics.median(ours / peer for ours, peer in pairs)
        ours, peer = (min(times) / CALLS * 1e6 for times in zip(*pairs, strict=True))
        verdict = f"  (at most {target}×: {'met' if ratio <= target else 'MISSED'})" if target else ""
        print(
            f"{way.__name__.replace('_', ' '):24}{ours:7.2f} µs  peer {peer:.2f} µs  {ratio:5.2f}×{verdict}"
        )
        missed |= bool(target and ratio > target)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
