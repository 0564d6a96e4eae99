"""Putting into words how a process that ran a test came to die."""

from pytest_pmu.unpatched import signal

_OUTPUT_TAIL = 6000


def signal_name(status: int) -> str:
    """Empty if the process exited by itself. `status` is negative for a signal, as in `subprocess`."""
    if status >= 0:
        return ""
    return signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"


def cause_of_death(status: int) -> str:
    """The rest of a sentence that begins with the process."""
    name = signal_name(status)
    if name == "SIGKILL":
        return "was killed by SIGKILL. It may have run out of memory."
    return f"was killed by {name}." if name else f"exited with status {status}."


def last_words(output: str) -> str:
    """The end of the output. A fatal error lists the frames of pytest and of this package too."""
    ours = ("/_pytest/", "/pluggy/", "/pytest_pmu/", '"<string>"')
    lines = (line for line in output.splitlines() if not (", line " in line and any(o in line for o in ours)))
    return "\n".join(lines)[-_OUTPUT_TAIL:]
