"""A thread that sleeps until the kernel reports that the measured code has started another."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakMethod

from pytest_pmu.counters import tasks
from pytest_pmu.unpatched import NativeThread, os, select, threading

_Request = tuple[Sequence[int], "WeakMethod[Callable[[], None]]"]
"""The descriptors to watch, and the method to call."""


class ThreadWatcher:
    """Make it before the counters are opened, so that its thread inherits none of them."""

    def __init__(self) -> None:
        self._pid = 0
        self._requests: list[_Request] = []
        reading, self._wake_fd = os.pipe()
        self._thread = NativeThread(partial(_watch, reading, self._requests))
        self._pid = os.getpid()
        tasks.helpers.add(self._thread.native_id)

    def watch(self, fds: Sequence[int], method: Callable[[], None]) -> None:
        """Calls `method` whenever one of `fds` is readable. The method's object is not kept alive."""
        self._requests.append((fds, WeakMethod(method)))
        os.write(self._wake_fd, b"!")

    def close(self) -> None:
        if self._pid == os.getpid():
            self._pid = 0
            self._requests.clear()
            with suppress(BrokenPipeError):  # the thread may have seen that there are no requests already
                os.write(self._wake_fd, b"!")
            os.close(self._wake_fd)
            self._thread.join(1)

    __del__ = close


def _watch(wake_fd: int, requests: list[_Request]) -> None:
    try:
        os.read(wake_fd, 1)
        for fds, method in requests[:1]:
            poll = select.poll()
            for fd in (wake_fd, *fds):
                poll.register(fd, select.POLLIN)
            while requests:
                for fd, happened in poll.poll():
                    if happened != select.POLLIN:  # its thread has ended, and it would wake us for ever
                        poll.unregister(fd)
                if requests and (notify := method()):
                    notify()
                    del notify
    finally:
        os.close(wake_fd)
        tasks.helpers.discard(threading.get_native_id())
