"""A thread that sleeps until the kernel reports that the measured code has started another."""

import os
import select
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakMethod

from pytest_pmu.counters import tasks

_Orders = list[tuple[Sequence[int], "WeakMethod[Callable[[], None]]"]]


class Lookout:
    """Start it before the counters are opened, so that it inherits none of them."""

    def __init__(self) -> None:
        self._pid = 0
        self._orders: _Orders = []
        reading, self._bell = os.pipe()
        self._thread = threading.Thread(
            target=_watch, args=(reading, self._orders), name="pytest-pmu", daemon=True
        )
        self._thread.start()
        self._pid = os.getpid()
        tasks.helpers.add(self._thread.native_id or 0)

    def watch(self, fds: Sequence[int], method: Callable[[], None]) -> None:
        """The method's object is not kept alive."""
        self._orders.append((fds, WeakMethod(method)))
        os.write(self._bell, b"!")

    def close(self) -> None:
        if self._pid == os.getpid():
            self._pid = 0
            self._orders.clear()
            with suppress(BrokenPipeError):  # the thread may have seen that there are no orders already
                os.write(self._bell, b"!")
            os.close(self._bell)
            if self._thread is not threading.current_thread():
                self._thread.join(1)

    __del__ = close


def _watch(bell: int, orders: _Orders) -> None:
    try:
        os.read(bell, 1)
        for fds, method in orders[:1]:
            poll = select.poll()
            for fd in (bell, *fds):
                poll.register(fd, select.POLLIN)
            while orders:
                for fd, happened in poll.poll():
                    if happened != select.POLLIN:  # its thread has ended, and it would wake us for ever
                        poll.unregister(fd)
                if orders and (notify := method()):
                    notify()
                    del notify
    finally:
        os.close(bell)
        tasks.helpers.discard(threading.get_native_id())
