"""The noise of objects that are hashed by address, which no shift of the heap shows once they exist."""

import ctypes

from pytest_pmu.backends.allocator import NOISE_OF_A_HASHED_ADDRESS
from pytest_pmu.backends.protocol import Meter
from pytest_pmu.model import Tally


class HashNoiseMeter:
    """Gives the `instructions` of another meter a least noise. Only for a process under the allocator."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self.begin, self.end = meter, meter.begin, meter.end
        self._hashed = ctypes.c_ulong.in_dll(ctypes.CDLL(None), "pytest_pmu_addresses_hashed")
        self._before = 0

    def prepare(self) -> None:
        self._meter.prepare()
        self._before = self._hashed.value

    def collect(self) -> Tally:
        noise = NOISE_OF_A_HASHED_ADDRESS * (self._hashed.value - self._before)
        tally = self._meter.collect()
        readings = (
            each._replace(noise=noise) if noise and each.name.startswith("instructions") else each
            for each in tally.readings
        )
        return tally._replace(readings=tuple(readings))

    def close(self) -> None:
        self._meter.close()
