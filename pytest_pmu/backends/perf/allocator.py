"""Counting on a PMU in a process that has our allocator."""

import ctypes
from contextlib import closing

from pytest_pmu.backends.allocator import NOISE_OF_A_HASHED_ADDRESS, noise_of_type_cache
from pytest_pmu.backends.checks import Work
from pytest_pmu.backends.perf import trust
from pytest_pmu.backends.protocol import Meter
from pytest_pmu.counters.meter import PerfMeter
from pytest_pmu.errors import NotCounted
from pytest_pmu.events.event import EventGroup
from pytest_pmu.model import Number, Reading, Scope, Tally
from pytest_pmu.native.call_costs import call_in_turn


class AllocatorMeter:
    """Gives another meter's counts the noise that the allocator knows of, and that rounds cannot show.

    That is of objects hashed by address, of the type cache, and of giving memory back to the system.
    """

    def __init__(self, meter: Meter) -> None:
        self._meter, self.begin, self.end = meter, meter.begin, meter.end
        library = ctypes.PyDLL(None)
        self._make_room = library.pytest_pmu_make_room
        self._hashed = ctypes.c_ulong.in_dll(library, "pytest_pmu_addresses_hashed")
        self._giving_back = ctypes.c_ulong.in_dll(library, "pytest_pmu_cost_of_giving_back")

    def prepare(self) -> None:
        self._make_room()
        self._meter.prepare()
        self._hashed_before, self._giving_back_before = self._hashed.value, self._giving_back.value

    def collect(self) -> Tally:
        hashed = self._hashed.value - self._hashed_before
        giving_back = self._giving_back.value - self._giving_back_before
        tally = self._meter.collect()

        def with_noise(reading: Reading) -> Reading:
            of_addresses = NOISE_OF_A_HASHED_ADDRESS * hashed + noise_of_type_cache(reading.value or 0)
            noise = {"instructions": of_addresses + giving_back, "branches": giving_back}
            return reading._replace(noise=noise.get(reading.name.partition(":")[0]) or reading.noise)

        return tally._replace(readings=tuple(map(with_noise, tally.readings)))

    def close(self) -> None:
        self._meter.close()


def instructions_of(work: Work) -> Number:
    """In the calling thread, with those of entering and leaving a region. Raises NotCounted."""
    groups = (EventGroup((trust.instructions(),)),)
    with closing(PerfMeter(groups, Scope(threads=False, children=False))) as meter:
        meter.prepare()
        call_in_turn(meter.begin, work, meter.end)
        (reading,) = meter.collect().readings
    if reading.value is None or reading.estimated:
        raise NotCounted(reading.name, reading.reason or "it had no counter for a part of the time")
    return reading.value
