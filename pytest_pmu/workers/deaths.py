"""Putting into words how a process that ran a test came to die."""

import re
from pathlib import Path

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.room import lack_of_room
from pytest_pmu.unpatched import signal

_OUTPUT_TAIL = 6000
# A fatal error lists the frames of pytest and of this package too, and valgrind all its mappings.
_NOISE = re.compile(r'(/_pytest/|/pluggy/|/pytest_pmu/|"<string>").*, line |^--\d+:0: aspacem ')


def cause_of_death(status: int) -> str:
    """The rest of a sentence that begins with the process. `status` is negative for a signal."""
    if status >= 0:
        return f"exited with status {status}."
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    if name == "SIGKILL":
        return "was killed by SIGKILL. It may have run out of memory."
    return f"was killed by {name}."


def explanation(launcher: Launcher, folder: Path | None, pid: int, status: int, output: str) -> str:
    """What follows that sentence: what the process last wrote, and what else is known of the cause."""
    known = launcher.explain_death(folder, pid, status, output) if folder else ""
    return "\n".join(filter(None, (last_words(output), known, lack_of_room(folder))))


def last_words(output: str) -> str:
    lines = (line for line in output.splitlines() if not _NOISE.search(line))
    return "\n".join(lines)[-_OUTPUT_TAIL:]
