"""Which Python functions the main thread was in at each sample.

The kernel signals each sample, and the interpreter runs the handler at its next check: on entering a
function, at a loop's end, or after a native call. No function can be entered without a check, so the
stack there, less a function that is only now being entered, was the stack at the sample or the outer
part of it. A function that has returned meanwhile is thus charged to its caller, never to the next one.
"""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from opcode import opmap
from operator import itemgetter
from pathlib import Path
from types import CodeType, FrameType

from pytest_pmu.abi.records.types import Sample
from pytest_pmu.counters.sampling.rings import now
from pytest_pmu.counters.tasks import read_file
from pytest_pmu.files import is_our_file
from pytest_pmu.model import Stack
from pytest_pmu.profiles.frames import python_frame
from pytest_pmu.unpatched import os, signal, threading

_RESUME = opmap["RESUME"]
_F_SETSIG, _F_SETOWN_EX, _F_OWNER_TID = 10, 15, 0
_TEST_RUNNER = ("_pytest/", "pluggy/")
_time = itemgetter(0)


def free_signal() -> int | None:
    """A signal that nothing in this process handles or blocks, native libraries included."""
    if threading.current_thread() is not threading.main_thread():
        return None
    taken = 0
    for line in read_file("/proc/thread-self/status").splitlines():
        if line.startswith((b"SigCgt:", b"SigBlk:", b"SigIgn:")):
            taken |= int(line.split()[1], 16)
    # The first is ignored by default, so it can do no harm if it comes late.
    return next((number for number in (signal.SIGURG, signal.SIGPROF) if not taken >> number - 1 & 1), None)


class PythonStacks:
    def __init__(self, fds: Sequence[int], root: Path | None) -> None:
        """`fds` are the calling thread's sampling events."""
        self._fds = fds
        self._root = root
        self._tid = threading.get_native_id()
        self._signal: int | None = None
        self._noting = False
        self._seen: list[tuple[int, tuple[int, ...]]] = []
        """The time until which each stack held."""
        self._codes: dict[tuple[int, ...], tuple[tuple[int, ...], list[CodeType]]] = {}
        self._stacks: dict[tuple[int, ...], Stack] = {(): ()}

    def arm(self) -> bool:
        """Starts noting the stack at each sample. False if there is no signal to use."""
        self._signal = free_signal() if threading.get_native_id() == self._tid else None
        if self._signal is None:
            return False
        signal.signal(self._signal, self._note)
        signal.siginterrupt(self._signal, False)
        self._send(self._signal)
        return True

    def disarm(self) -> None:
        """Samples from here to the next `arm` get no Python frames."""
        number, self._signal = self._signal, None
        if number is not None:
            self._send(0)
            if signal.getsignal(number) == self._note:
                with suppress(ValueError):  # not the main thread: the handler stays, and is never called
                    signal.signal(number, signal.SIG_DFL)
        self._seen.append((now(), ()))
        self._seen.sort(key=_time)

    def _send(self, number: int) -> None:
        from pytest_pmu.unpatched import fcntl

        for fd in self._fds:
            if number:
                fcntl.fcntl(fd, _F_SETOWN_EX, struct.pack("ii", _F_OWNER_TID, self._tid))
                fcntl.fcntl(fd, _F_SETSIG, number)
            fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC if number else 0)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # Samples may come faster than they are noted, and nested handlers would exhaust the test's stack.
        if self._noting:
            return
        self._noting = True
        try:
            self._note_stack(frame)
        finally:
            self._noting = False

    def _note_stack(self, frame: FrameType | None) -> None:
        while frame is not None and id(frame.f_code) in _HANDLERS:  # another sampler's, perhaps
            frame = frame.f_back
        if frame is not None and frame.f_code.co_code[frame.f_lasti] == _RESUME:
            frame = frame.f_back
        codes = []
        while frame is not None:
            codes.append(frame.f_code)
            frame = frame.f_back
        # Code objects are slow to hash. Keeping them keeps their ids theirs.
        key = tuple(map(id, codes))
        entry = now(), self._codes.setdefault(key, (key, codes))[0]
        if self._seen and self._seen[-1][1] is entry[1]:  # memory that grew would show up as page faults
            self._seen[-1] = entry
        else:
            self._seen.append(entry)

    def at(self, sample: Sample) -> Stack:
        """The Python stack at a sample; empty if it is not known."""
        index = bisect_left(self._seen, sample.time, key=_time)
        if sample.tid != self._tid or index == len(self._seen):
            return ()
        key = self._seen[index][1]
        if key not in self._stacks:
            self._stacks[key] = self._stack(self._codes[key][1][::-1])
        return self._stacks[key]

    def _stack(self, codes: list[CodeType]) -> Stack:
        """The frames from the test inwards. pytest-pmu's own are kept only if they did the work."""
        frames = [python_frame(c.co_qualname, c.co_filename, c.co_firstlineno, self._root) for c in codes]
        ours = [is_our_file(code.co_filename) for code in codes]
        own = [index for index, frame in enumerate(frames) if frame.own and not ours[index]]
        if own:
            return tuple(frames[i] for i in range(own[0], len(frames)) if i > own[-1] or not ours[i])
        runner = [index for index, frame in enumerate(frames) if frame.file.startswith(_TEST_RUNNER)]
        return tuple(frames[runner[-1] + 1 :] if runner else frames)


_HANDLERS = (id(PythonStacks._note.__code__), id(PythonStacks._note_stack.__code__))
