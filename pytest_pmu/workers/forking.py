"""Inside a worker: forking, so that what a test does to its process reaches no other test."""

import _signal  # type: ignore[import-not-found]  # `signal` turns each number into an enum, slowly
import atexit
import stat
import sys
import threading
from contextlib import suppress
from multiprocessing import util
from typing import Any, NoReturn

from pytest_pmu.counters import tasks
from pytest_pmu.counters.multiprocessing_helpers import is_resource_tracker
from pytest_pmu.unpatched import fcntl, os, signal
from pytest_pmu.workers.messages import Ended

# It only returns memory to the system, and its allocator handles a fork.
_HARMLESS_THREAD = "jemalloc_bg_thd"


class Forking:
    def __init__(self) -> None:
        """Make it once pytest has opened its own files."""
        self._of_pytest, self._first_pid = _descriptors().keys(), os.getpid()

    def obstacle(self) -> str | None:
        """What rules out a fork, which would lack it or share it."""
        if sys.platform == "linux":
            threads = (tasks.thread_name(each) for each in tasks.threads_of("self") if each != os.getpid())
            if any(name != _HARMLESS_THREAD for name in threads):
                return "a thread"
            if tasks.own_descendants():
                return "a child process"
        elif threading.active_count() > 1:
            return "a thread"
        shareable = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR, stat.S_IFSOCK)
        if any(stat.S_IFMT(status.st_mode) not in shareable for status in self._opened().values()):
            return "a pipe or an event loop"
        return None

    def has_sockets(self) -> bool:
        return any(stat.S_ISSOCK(status.st_mode) for status in self._opened().values())

    def owns_something(self, but: int) -> bool:
        """Whether it has a lock on a file, or a socket other than that one."""
        own = {number: status for number, status in _descriptors().items() if number not in (0, 1, 2, but)}
        if any(stat.S_ISSOCK(status.st_mode) for status in own.values()):
            return True
        # A fork does not inherit a lock that `lockf` took.
        files = (f"/proc/{pid}/fdinfo/{number}" for pid in (os.getpid(), self._first_pid) for number in own)
        return any(b"lock:" in tasks.read_file(file) for file in files)

    def fork(self) -> Ended | None:
        """None in the fork. In this process it returns once the fork has ended."""
        before = self._state_of_files()
        _flush()
        # A signal to the process group is meant for the test.
        mask = _signal.pthread_sigmask(signal.SIG_BLOCK, _signal.valid_signals())
        try:
            if not (pid := os.fork()):
                atexit._clear()  # what they would tidy up is the parent's
                atexit.register(util._exit_function)  # type: ignore[attr-defined]
                return None
            status = 0
            with suppress(ChildProcessError):  # a conftest.py has SIGCHLD ignored
                status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            for pending in signal.sigpending():
                signal.sigwait([pending])
            return Ended(status, self._state_of_files() != before)
        finally:
            _signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _opened(self) -> dict[int, Any]:
        return {number: status for number, status in _descriptors().items() if number not in self._of_pytest}

    def _state_of_files(self) -> list[tuple[int, int, int]]:
        """A log is left out: nothing reads it."""
        return [
            (os.lseek(number, 0, os.SEEK_CUR), status.st_size, status.st_mtime_ns)
            for number, status in self._opened().items()
            if stat.S_ISREG(status.st_mode) and not fcntl.fcntl(number, fcntl.F_GETFL) & os.O_WRONLY
        ]


def exit_fork(status: int) -> NoReturn:
    """As Python exits, without taking the interpreter apart, which is slow under valgrind."""
    sys.unraisablehook = sys.__unraisablehook__  # pytest's would keep them for a report that never comes
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        _flush()
        # The next test would not know of a server that this one has left running.
        for pid in tasks.own_descendants() if sys.platform == "linux" else ():
            if not is_resource_tracker(pid):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
    finally:
        os._exit(status)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


def _descriptors() -> dict[int, Any]:
    found = {}
    with suppress(OSError):
        for number in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # that of the listing itself
                found[number] = os.fstat(number)
    return found
