"""The two processes that `multiprocessing` starts by itself, and keeps until Python exits.

The resource tracker does none of a test's work, and is left out. The fork server is the parent of workers,
which are counted only if it started inside the region.
"""

import re
from contextlib import suppress

from pytest_pmu.counters import tasks
from pytest_pmu.unpatched import os, sys, time

_SECONDS_TO_WAIT = 60
# That of multiprocessing, or of joblib's copy of it.
_TRACKER_COMMAND = rb"\0-c\0from [a-z_.]+\.resource_tracker import main; ?main\([\w, ]*\)\0$"


def is_resource_tracker(pid: int) -> bool:
    return bool(re.search(_TRACKER_COMMAND, tasks.read_file(f"/proc/{pid}/cmdline")))


def is_fork_server(pid: int) -> bool:
    """Also true of the workers that it has forked."""
    return b"multiprocessing.forkserver import main" in tasks.read_file(f"/proc/{pid}/cmdline")


def settle() -> None:
    """At each edge of a region. `multiprocessing` starts another fork server when it needs one."""
    if sys.platform == "linux":
        _await_resource_tracker()
        _end_idle_fork_server()


def _await_resource_tracker() -> None:
    """Until its exec, it looks like any other child."""
    tracker = getattr(sys.modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None)
    pid = getattr(tracker, "_pid", None)
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while pid and not is_resource_tracker(pid) and tasks.is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.001)


def _end_idle_fork_server() -> None:
    """It ends once no process holds its pipe. Each of its workers does."""
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if server is None or not server._forkserver_pid:
        return
    with suppress(OSError):
        pipe = os.readlink(f"/proc/self/fd/{server._forkserver_alive_fd}")
        if [pid for pid in tasks.own_descendants() if _holds(pid, pipe)] == [server._forkserver_pid]:
            server._stop()


def _holds(pid: int, pipe: str) -> bool:
    folder = f"/proc/{pid}/fd"
    with suppress(OSError):
        for name in os.listdir(folder):
            with suppress(OSError):
                if os.readlink(f"{folder}/{name}") == pipe:
                    return True
    return False
