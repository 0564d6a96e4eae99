"""A ring buffer for each CPU, and the process that empties them."""

import errno
import mmap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import BinaryIO

from pytest_pmu.abi import syscall
from pytest_pmu.abi.attr import pack_attr
from pytest_pmu.counters import tasks
from pytest_pmu.counters.group import PLACEHOLDER
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note
from pytest_pmu.unpatched import os, subprocess, sys, tempfile, time

_RING_SIZE = 512 << 10
_ALL_RINGS_SIZE = 16 << 20
_CLOCK_MONOTONIC = 1
CLOCK_ATTR = {"use_clockid": 1, "clockid": _CLOCK_MONOTONIC}
"""Events that share a ring must share a clock. This one can be read from Python too."""
# Bound now, because tests freeze the time module's clocks. Windows, which never samples, lacks it.
now: Callable[[], int] = partial(getattr(time, "clock_gettime_ns", int), _CLOCK_MONOTONIC)


class Rings:
    """A helper process copies what the kernel writes to the rings into the file `output`."""

    def __init__(self, cpus: Sequence[int]) -> None:
        self.fds: dict[int, int] = {}
        self.notes: list[Note] = []
        self._helper: subprocess.Popen[bytes] | None = None
        self.output: BinaryIO = tempfile.TemporaryFile()
        # Locked memory is charged to the first process that maps a ring, and refunded to the last that
        # unmaps it. So ours outlast the helper's, or an ordinary user would soon have none left.
        self._mappings, self._pid = ExitStack(), os.getpid()
        try:
            self._start_helper(self._map_largest(cpus))
        except BaseException:
            self.close()
            raise

    @property
    def helper_pid(self) -> int | None:
        return self._helper.pid if self._helper else None

    def _map_largest(self, cpus: Sequence[int]) -> int:
        share = max(1, min(_RING_SIZE, _ALL_RINGS_SIZE // len(cpus)) // mmap.PAGESIZE)
        wanted = size = mmap.PAGESIZE << share.bit_length() - 1
        while not self._map_all(cpus, size + mmap.PAGESIZE):
            size //= 2
            if size < mmap.PAGESIZE:
                raise PmuError(
                    f"cannot sample: the locked-memory limit leaves no room for a buffer on each of "
                    f"{len(cpus)} CPUs. Raise `ulimit -l`, or run fewer sampling processes at once."
                )
        if size < wanted:
            self.notes.append(
                Note(
                    "small-buffers",
                    f"sample buffers shrank from {wanted >> 10} to {size >> 10} KiB a CPU to fit the "
                    "locked-memory limit, which `ulimit -l` raises",
                )
            )
        return size + mmap.PAGESIZE

    def _map_all(self, cpus: Sequence[int], length: int) -> bool:
        # Rings belong to events that count nothing, so that they and the helper can be there before any
        # event that the helper would inherit.
        owner = pack_attr(PLACEHOLDER | CLOCK_ATTR | {"disabled": 1})
        self.fds.update((cpu, syscall.perf_event_open(owner, 0, cpu)) for cpu in cpus)
        try:
            for fd in self.fds.values():
                self._mappings.enter_context(syscall.mmap(fd, length))
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOMEM):
                raise
            self._mappings.close()
            self._close_owners()
            return False
        return True

    def _start_helper(self, length: int) -> None:
        program = os.path.join(os.path.dirname(__file__), "drain.py")
        output, rings = self.output.fileno(), list(self.fds.values())
        self._helper = subprocess.Popen(
            [sys.executable, "-I", "-S", program, *map(str, (output, length, *rings))],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=(output, *rings),
            start_new_session=True,  # out of reach of Ctrl-C, and of a test that signals its own group
        )
        tasks.helpers.add(self._helper.pid)
        assert self._helper.stdout is not None
        while (line := self._helper.stdout.readline()) != b"ready\n":
            if not line or line.startswith(b"Traceback"):
                raise self._failure(self._stop_helper())

    def _stop_helper(self) -> str:
        """Ends the helper process, and returns the last line that it printed."""
        helper, self._helper = self._helper, None
        assert helper is not None
        try:
            said, _ = helper.communicate(b".")  # a byte, because a forked child may hold the pipe open
        finally:
            tasks.helpers.discard(helper.pid)
        return said.decode(errors="replace").strip().rpartition("\n")[2]

    def finish(self) -> int:
        """Completes `output`. Returns how many rings may have lost samples without a record of it."""
        last_line = self._stop_helper()
        if not last_line.isdigit():
            raise self._failure(last_line)
        self.output.seek(0)
        return int(last_line)

    def _failure(self, last_line: str) -> PmuError:
        return PmuError(
            f"the process that collects samples failed ({last_line or 'it was killed'}). Check that "
            f"{tempfile.gettempdir()} has room, and that the test ends only processes that it started."
        )

    def _close_owners(self) -> None:
        while self.fds:
            syscall.close(self.fds.popitem()[1])

    def close(self) -> None:
        if self._helper:
            self._stop_helper()
        if os.getpid() == self._pid:  # a forked child does not inherit them
            self._mappings.close()
        self._close_owners()
        self.output.close()
