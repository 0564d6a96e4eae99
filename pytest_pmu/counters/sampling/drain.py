"""The program that empties the ring buffers into a file. It imports nothing from this package.

A thread could not do this while the measured code holds the GIL.

Arguments: the output's descriptor, a ring's size with its first page, and the rings' descriptors.
It prints a line when it is ready. At the end of its input, or on any byte, it empties the rings once
more and prints how many of them may have overflowed without a LOST record to say so.
"""

import _thread
import mmap
import select
import sys

_HEAD, _TAIL = 1024 // 8, 1032 // 8  # words of perf_event_mmap_page
_LARGEST_SAMPLE = 1200
_INTERVAL_MS = 100
_fence = _thread.allocate_lock()


def _barrier() -> None:
    """Python has no memory barrier, but a lock's release and acquisition in a row make one."""
    _fence.release()
    _fence.acquire()


class _Ring:
    def __init__(self, fd: int, length: int) -> None:
        view = memoryview(mmap.mmap(fd, length))
        self._control, self._data = view[: mmap.PAGESIZE].cast("Q"), view[mmap.PAGESIZE :]
        self.was_full = False

    def take(self) -> bytes:
        head, tail, size = self._control[_HEAD], self._control[_TAIL], len(self._data)
        if head == tail:
            return b""
        _barrier()
        start, end = tail % size, tail % size + head - tail
        records = bytes(self._data[start:end]) + bytes(self._data[: max(0, end - size)])
        _barrier()
        self.was_full = size - (self._control[_HEAD] - tail) < _LARGEST_SAMPLE
        self._control[_TAIL] = head
        return records


def main(output: int, length: int, *fds: int) -> None:
    _fence.acquire()
    rings = [_Ring(fd, length) for fd in fds]
    waiting = select.poll()
    for fd in (0, *fds):
        waiting.register(fd, select.POLLIN)
    print("ready", flush=True)
    with open(output, "wb") as file:
        while True:
            ready = dict(waiting.poll(_INTERVAL_MS))
            for ring in rings:
                file.write(ring.take())
            if 0 in ready:
                break
            for fd, events in ready.items():
                if events & select.POLLHUP:  # its thread has ended, but others may still write to it
                    waiting.unregister(fd)
    print(sum(ring.was_full for ring in rings), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
