"""Confining the process to some CPUs, on the real kernel."""

import os
import threading

import pytest

from pytest_pmu import PmuError
from pytest_pmu.counters.affinity import pinned_to

pytestmark = pytest.mark.needs("perf_event")


def test_every_thread_is_pinned_and_then_restored():
    allowed, release = os.sched_getaffinity(0), threading.Event()
    older, newer = (threading.Thread(target=release.wait) for _ in range(2))
    older.start()
    try:
        os.sched_setaffinity(older.native_id, {min(allowed)})
        with pytest.raises(ZeroDivisionError), pinned_to([max(allowed)]):
            newer.start()
            inside = [os.sched_getaffinity(tid) for tid in (0, older.native_id, newer.native_id)]
            raise ZeroDivisionError
        assert inside == [{max(allowed)}] * 3
        after = [os.sched_getaffinity(tid) for tid in (0, older.native_id, newer.native_id)]
        assert after == [allowed, {min(allowed)}, allowed]
    finally:
        release.set(), older.join(), newer.join()


@pytest.mark.parametrize("cpus", [[4000], [0, 4000], [], [-1], "0", None])
def test_cpus_that_are_not_allowed_are_refused(cpus):
    allowed = os.sched_getaffinity(0)
    with pytest.raises(PmuError, match="affinity"), pinned_to(cpus):
        pass
    assert os.sched_getaffinity(0) == allowed
