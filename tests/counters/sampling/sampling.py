"""Work to sample, and a short way to sample it."""

import mmap
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.counters.sampling.sampler import Sampler
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.model import Capture, Profile, Scope
from pytest_pmu.profiles.functions import by_function
from pytest_pmu.profiles.payload import perf_data_in

HERE = Path(__file__).parent


class Taken(NamedTuple):
    capture: Capture
    profile: Profile
    notes: list[str]

    @property
    def functions(self):
        return {row.frame.function: row for row in by_function(self.profile)}

    def samples_under(self, function):
        """Those of a function and of all that it calls."""
        stacks = self.profile.samples.items()
        return sum(count for stack, count in stacks if function in [frame.function for frame in stack])

    @property
    def perf_data(self):
        return perf_data_in(self.capture.load(), "x")

    def share(self, function, other):
        costs = self.functions
        return costs[function].cost / (costs[function].cost + costs[other].cost)


def sampler_of(spec="cpu-clock", root=HERE, **scope):
    return closing(Sampler(spec, Scope(**scope), EventCatalog(), root))


def take(work, *arguments, **options):
    with sampler_of(*arguments, **options) as sampler:
        sampler.start()
        work()
        sampler.stop()
        return Taken(*sampler.finish(), sampler.notes)


def for_seconds(seconds, step):
    """Of the thread's own time, so that a busy machine gives as many samples."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        step()


def heavy():
    total = 0
    for number in range(30_000):
        total ^= number


def light():
    total = 0
    for number in range(10_000):
        total ^= number


def both():
    heavy()
    light()


def fault(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1
