"""Records for the names and mappings that were there before sampling began."""

from collections.abc import Iterator
from contextlib import suppress

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.types import Comm, Mmap, SampleId
from pytest_pmu.counters import tasks
from pytest_pmu.counters.mappings import executable_mappings
from pytest_pmu.perfdata.spaces import KERNEL_PID
from pytest_pmu.profiles.naming import KERNEL
from pytest_pmu.symbols.kernel import KernelSymbols


def process_state(pid: int) -> Iterator[Comm | Mmap]:
    """A process's thread names and code. Nothing if it has gone, or if this user may not see it."""
    for tid in tasks.threads_of(pid):
        yield Comm(pid, tid, tasks.thread_name(tid), sample_id=SampleId(pid, tid))
    with suppress(OSError):
        yield from executable_mappings(pid)


def kernel_state() -> Iterator[Mmap]:
    """The mapping of the kernel's code. Nothing if this user may not see its addresses."""
    symbols = KernelSymbols()
    anchor = "_text" if symbols.address_of("_text") else "_stext"
    start, end = symbols.address_of(anchor), symbols.address_of("_etext")
    if start and end > start:
        place = (start, end - start, start, KERNEL + anchor)
        yield Mmap(KERNEL_PID, 0, *place, kind=kinds.MMAP, misc=abi.PERF_RECORD_MISC_KERNEL)
