"""One of the kernel's event groups, open on one thread or CPU.

Counters are never reset, since a reset misses what ended threads have handed back. A count is always the
difference of two reads.
"""

import errno
import operator
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import pack_attr
from pytest_pmu.unpatched import os, time

Attr = Mapping[str, int]
"""perf_event_attr fields by the kernel's names."""
Place = tuple[int, int]
"""perf_event_open's `pid` and `cpu`."""
CALLER: Place = (0, -1)

_READ_FORMAT = abi.PERF_FORMAT_GROUP | abi.PERF_FORMAT_TOTAL_TIME_ENABLED | abi.PERF_FORMAT_TOTAL_TIME_RUNNING
PLACEHOLDER = {"type": abi.PERF_TYPE_SOFTWARE, "config": abi.PERF_COUNT_SW_DUMMY, "exclude_kernel": 1}
"""An event that counts nothing."""

_HEADER_WORDS = 3
_READ_ATTEMPTS = 200
_IMMEDIATE_ATTEMPTS = 20

_descriptors: set[int] = set()


def _detach_descriptors() -> None:
    """Points a forked child's descriptors at /dev/null.

    Its copies could stop the parent's counters, and would hold the parent's breakpoints. They are not
    closed, so that a read which is still to come cannot consume some other file with the same number.
    """
    if _descriptors:
        with suppress(OSError):
            null = os.open(os.devnull, os.O_RDONLY)
            for fd in _descriptors:
                os.dup2(null, fd, inheritable=False)
            os.close(null)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_detach_descriptors)


def pack_group(members: Sequence[Attr], **flags: int) -> tuple[bytes, ...]:
    """The leader starts disabled and the others enabled: members added to a running leader undercount."""
    if flags.get("inherit_stat"):  # an ending thread's record then says which event it is from
        flags.update(sample_id_all=1, sample_type=abi.PERF_SAMPLE_IDENTIFIER)
    leader, *others = ({**member, **flags, "read_format": _READ_FORMAT} for member in members)
    for name in ("pinned", "exclusive"):  # only a leader may have these
        leader[name] = max(member.get(name, 0) for member in (leader, *others))
    followers = (pack_attr({**other, "pinned": 0, "exclusive": 0, "enable_on_exec": 0}) for other in others)
    return (pack_attr({**leader, "disabled": 1}), *followers)


@dataclass(slots=True, eq=False)
class GroupTemplate:
    """The events of one kernel group, ready to be opened on each thread or CPU."""

    source: str
    pmu: str = ""
    cpus: tuple[int, ...] = ()
    """The CPUs that its PMU covers; empty for all."""
    members: list[Attr] = field(default_factory=list)
    slots: list[int | None] = field(default_factory=list)
    """The index of the event that each member counts for; None for a leader that nobody asked for."""
    _packed: dict[tuple[str, ...], tuple[bytes, ...]] = field(default_factory=dict)

    @property
    def indexes(self) -> list[int]:
        return [index for index in self.slots if index is not None]

    def packed(self, flags: tuple[str, ...]) -> tuple[bytes, ...]:
        if flags not in self._packed:
            self._packed[flags] = pack_group(self.members, **dict.fromkeys(flags, 1))
        return self._packed[flags]


def _filled(buffer: bytearray) -> bytes:
    """The buffer's contents, or nothing if it is still cleared: a read starts with the number of members."""
    return bytes(buffer) if buffer[0] or buffer[1] else b""


def difference(before: bytes, after: bytes) -> list[int]:
    """The change between two reads in the time enabled, the time running, and each member's count."""
    layout = f"8x{len(after) // 8 - 1}Q"
    return list(map(operator.sub, struct.unpack(layout, after), struct.unpack(layout, before)))


class KernelGroup:
    """An open group, disabled at first. `read_before` and `read_after` are the cheapest ways to read it."""

    __slots__ = ("after", "before", "fds", "read_after", "read_before", "size")

    def __init__(self, attrs: Sequence[bytes], tid: int = 0, cpu: int = -1) -> None:
        self.fds: list[int] = []
        try:
            for attr in attrs:
                self.fds.append(syscall.perf_event_open(attr, tid, cpu, self.fds[0] if self.fds else -1))
        except BaseException:
            self.close()
            raise
        _descriptors.update(self.fds)
        self.size = 8 * (_HEADER_WORDS + len(attrs))
        self.before, self.after = bytearray(self.size), bytearray(self.size)
        self.read_before = syscall.reader(self.fds[0], self.before)
        self.read_after = syscall.reader(self.fds[0], self.after)

    def enable(self) -> None:
        # The leader alone: switching every member of a mixed software group loses counts.
        syscall.ioctl(self.fds[0], abi.PERF_EVENT_IOC_ENABLE)

    def disable(self) -> None:
        syscall.ioctl(self.fds[0], abi.PERF_EVENT_IOC_DISABLE)

    def clear(self) -> None:
        self.before[:2] = self.after[:2] = b"\0\0"

    def at_begin(self) -> bytes:
        """What `read_before` got; empty if it failed."""
        return _filled(self.before)

    def at_end(self) -> bytes:
        """What `read_after` got or, if it failed, the counts now."""
        data = _filled(self.after) or self.read()
        self.after[:2] = b"\0\0"
        return data

    def read(self) -> bytes:
        """The counts so far. Empty for a pinned group that lost its counters, or one that cannot be read."""
        if self.read_after() == self.size:
            return bytes(self.after)
        for attempt in range(_READ_ATTEMPTS):
            try:
                return syscall.read(self.fds[0], self.size)
            except OSError as error:
                # ECHILD lasts while an ending child's copy of the group is being taken apart.
                if error.errno != errno.ECHILD:
                    break
            if attempt >= _IMMEDIATE_ATTEMPTS:
                time.sleep(0.001)
        return b""

    def close(self) -> None:
        while self.fds:
            fd = self.fds.pop()
            _descriptors.discard(fd)
            try:  # noqa: SIM105  `suppress` would double the cost
                syscall.close(fd)
            except OSError:  # the code under test may have closed it
                pass

    __del__ = close
