"""Running part of a test with fewer privileges."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.guest.init import UNPRIVILEGED_ID
from tests.support.needs import why_missing

_PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")


def unprivileged(project):
    """Options that make `project.run`, `.pytest` or `.command` run as an ordinary user."""
    if os.getuid():
        return {}
    for path in (project.path, *project.path.rglob("*")):
        os.lchown(path, UNPRIVILEGED_ID, UNPRIVILEGED_ID)
    for folder in project.path.parents:
        if folder.name.startswith(("pytest-", "popen-")) or folder == project.path.parent:
            folder.chmod(folder.stat().st_mode | 0o011)
    return {"user": UNPRIVILEGED_ID, "group": UNPRIVILEGED_ID, "extra_groups": []}


@contextmanager
def paranoid(level):
    """Sets perf_event_paranoid, which only the guest allows: mark the test `needs("guest")`."""
    assert why_missing("guest") is None, "tests change kernel settings only in the guest"
    previous = _PARANOID.read_text()
    _PARANOID.write_text(str(level))
    try:
        yield
    finally:
        _PARANOID.write_text(previous)
