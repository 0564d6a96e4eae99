"""The code that a process has mapped, from /proc/PID/maps."""

import mmap
from collections.abc import Iterator

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records.types import Mmap, SampleId
from pytest_pmu.unpatched import open, os


def executable_mappings(pid: int | None) -> Iterator[Mmap]:
    """Each as the record that the kernel would have written for it. None means this process."""
    with open(f"/proc/{pid or 'self'}/maps", "rb") as maps:
        pid = pid or os.getpid()
        for line in maps:
            addresses, permissions, offset, device, inode, *path = line.rstrip(b"\n").split(None, 5)
            if b"x" not in permissions:
                continue
            start, end = (int(part, 16) for part in addresses.split(b"-"))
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
