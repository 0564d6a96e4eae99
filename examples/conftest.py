"""Skips each example that this machine cannot run.

Do not copy this file: in a real project, a gate that cannot count should fail.
"""

import functools
import shutil
import socket
import sys

import pytest

import pytest_pmu

NEEDS = {
    "test_checksum.py": ["cc", "instructions"],
    "test_download_server.py": ["page-faults", "loopback"],
    "test_image_layout.py": ["valgrind"],
    "test_sort.py": ["sort", "instructions"],
    "test_wordindex.py": ["instructions"],
}


def pytest_itemcollected(item):
    for thing in NEEDS.get(item.path.name, ()):
        if reason := why_missing(thing):
            item.add_marker(pytest.mark.skip(reason=f"needs {thing}: {reason}"))
            break


@functools.cache
def why_missing(thing):
    if sys.platform != "linux":
        return "this example runs on Linux only"
    if thing == "instructions":
        return why_missing("valgrind") and why_not_counted(thing)
    if thing == "page-faults":
        return why_not_counted(thing)
    if thing == "loopback":
        return why_no_loopback()
    return None if shutil.which(thing) else "it is not installed"


def why_not_counted(event):
    with pytest_pmu.Counters(event) as counts:
        pass
    return counts.reading(event).reason


def why_no_loopback():
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            socket.create_connection(listener.getsockname(), timeout=5).close()
    except OSError as error:
        return str(error)
    return None
