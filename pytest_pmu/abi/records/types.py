"""What records hold. A field that the event did not ask for is 0, empty or None.

These are named tuples, which are quick to define and to build. Kinds that share a layout share a class.
"""

from typing import NamedTuple

from pytest_pmu.abi.records import kinds


class MalformedRecord(ValueError):
    """A record whose fields do not fit its size. The reader of a file adds the offset to the message."""


class SampleId(NamedTuple):
    """Where and when a record arose: the trailer of all but samples, under `sample_id_all`."""

    pid: int = 0
    tid: int = 0
    time: int = 0
    id: int = 0
    stream_id: int = 0
    cpu: int = 0


class Count(NamedTuple):
    value: int
    id: int = 0
    lost: int = 0


class ReadValues(NamedTuple):
    """One count, or a group's with its leader first."""

    counts: tuple[Count, ...]
    enabled: int = 0
    running: int = 0


class Mmap(NamedTuple):
    pid: int
    tid: int
    start: int
    length: int
    offset: int
    filename: str
    # The next seven are only in MMAP2, which has either a device and inode or (as `misc` says) a build id.
    major: int = 0
    minor: int = 0
    inode: int = 0
    generation: int = 0
    build_id: bytes = b""
    prot: int = 0
    flags: int = 0
    kind: int = kinds.MMAP2
    misc: int = 0
    sample_id: SampleId = SampleId()


class Comm(NamedTuple):
    pid: int
    tid: int
    name: str
    kind: int = kinds.COMM
    misc: int = 0
    sample_id: SampleId = SampleId()


class Task(NamedTuple):
    """FORK or EXIT."""

    pid: int
    ppid: int
    tid: int
    ptid: int
    time: int
    kind: int = kinds.FORK
    misc: int = 0
    sample_id: SampleId = SampleId()


class Lost(NamedTuple):
    id: int
    lost: int
    kind: int = kinds.LOST
    misc: int = 0
    sample_id: SampleId = SampleId()


class LostSamples(NamedTuple):
    lost: int
    kind: int = kinds.LOST_SAMPLES
    misc: int = 0
    sample_id: SampleId = SampleId()


class Sample(NamedTuple):
    """Up to its call chain. What follows, such as registers or a stack dump, is not decoded."""

    ip: int = 0
    pid: int = 0
    tid: int = 0
    time: int = 0
    addr: int = 0
    id: int = 0
    stream_id: int = 0
    cpu: int = 0
    period: int = 0
    read: ReadValues | None = None
    callchain: tuple[int, ...] = ()
    kind: int = kinds.SAMPLE
    misc: int = 0


class Unknown(NamedTuple):
    """Any other record, kept as it came."""

    body: bytes
    kind: int
    misc: int = 0


Record = Mmap | Comm | Task | Lost | LostSamples | Sample | Unknown
