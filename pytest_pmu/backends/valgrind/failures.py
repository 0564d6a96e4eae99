"""What valgrind says as it gives up, and what to do about it."""

import json
import re
from pathlib import Path

from pytest_pmu.backends.valgrind import unknown_instructions
from pytest_pmu.unpatched import open, os, signal

_NATIVELY = "or count it with another back end."
_REMEDIES = {
    "VG_N_SEGMENTS is too low": (
        "It cannot follow more than about 30,000 separate memory mappings. "
        f"Have the test keep fewer at once, {_NATIVELY}"
    ),
    "Max number of threads is too low": (f"Have the test keep fewer threads at once, {_NATIVELY}"),
    "memory management: out of memory": (f"Give the test less data or the process more memory, {_NATIVELY}"),
    "the 'impossible' happened": f"Try a newer valgrind, {_NATIVELY}",
}
# Some of its last words go to descriptor 2, which -s or the test may have led where we cannot read it.
_UNEXPLAINED = (
    "If the test did not exit by itself, valgrind gave up, and said why on standard error. "
    "One cause is over 30,000 separate memory mappings. "
    f"Have the test keep fewer at once, {_NATIVELY}"
)
_UNKNOWN_INSTRUCTION = re.compile(rf'{{"event":"{unknown_instructions.EVENT}".*}}\n')
_LOG_HEAD = 2000  # the cause comes first, and then the stack of every thread


def log_of(folder: Path | str, pid: int) -> str:
    try:
        with open(f"{folder}/log.{pid}", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def known_cause(said: str) -> str:
    """Valgrind's own words, with the remedy. Empty if it said none of those that we know."""
    found = (f'Valgrind said: "{words}". {remedy}' for words, remedy in _REMEDIES.items() if words in said)
    return next(found, "")


def explain_death(folder: Path, pid: int, status: int, output: str) -> str:
    log = log_of(folder, pid)
    if cause := known_cause(log + output):
        return cause
    # On Arm, libraries try instructions and live on, so only the last can be the cause.
    if status == -signal.SIGILL and (events := _UNKNOWN_INSTRUCTION.findall(log)):
        return f"It {unknown_instructions.described(json.loads(events[-1]), os.uname().machine)}"
    said = _UNKNOWN_INSTRUCTION.sub("", log)[:_LOG_HEAD].strip()
    return f"{said}\n{_UNEXPLAINED if status == 1 else ''}".strip()
