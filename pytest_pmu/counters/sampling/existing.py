"""Records for the names and mappings that were there before sampling began."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.types import Comm, Mmap, SampleId
from pytest_pmu.counters import tasks
from pytest_pmu.perfdata.spaces import KERNEL_PID
from pytest_pmu.profiles.naming import KERNEL
from pytest_pmu.symbols.kernel import KernelSymbols


def process_state(pid: int) -> Iterator[Comm | Mmap]:
    """Nothing for a process that has gone, or that is not ours to look at."""
    for tid in tasks.threads_of(pid):
        yield Comm(pid, tid, tasks.thread_name(tid), sample_id=SampleId(pid, tid))
    with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
        for line in maps:
            span, permissions, offset, device, inode, *path = line.rstrip(b"\n").split(None, 5)
            if b"x" not in permissions:
                continue
            start, end = (int(part, 16) for part in span.split(b"-"))
            major, minor = (int(part, 16) for part in device.split(b":"))
            yield Mmap(
                pid,
                pid,
                start,
                end - start,
                int(offset, 16),
                os.fsdecode(path[0]) if path else "//anon",
                major,
                minor,
                int(inode),
                prot=mmap.PROT_READ | mmap.PROT_EXEC | (mmap.PROT_WRITE if b"w" in permissions else 0),
                flags=mmap.MAP_SHARED if b"s" in permissions else mmap.MAP_PRIVATE,
                misc=abi.PERF_RECORD_MISC_USER,
                sample_id=SampleId(pid, pid),
            )


def kernel_state() -> Iterator[Mmap]:
    """Nothing if this user may not see the kernel's addresses."""
    symbols = KernelSymbols()
    anchor = "_text" if symbols.address_of("_text") else "_stext"
    start, end = symbols.address_of(anchor), symbols.address_of("_etext")
    if start and end > start:
        place = (start, end - start, start, KERNEL + anchor)
        yield Mmap(KERNEL_PID, 0, *place, kind=kinds.MMAP, misc=abi.PERF_RECORD_MISC_KERNEL)
