"""What valgrind says as it gives up, and what to do about it."""

from pathlib import Path

from pytest_pmu.unpatched import open, signal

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
_UNKNOWN_INSTRUCTION = "Valgrind does not know every instruction, AVX-512 among them."
# Some of its last words go to descriptor 2, which -s or the test may have led where we cannot read it.
_UNEXPLAINED = (
    "If the test did not exit by itself, valgrind gave up, and said why on standard error. "
    "One cause is over 30,000 separate memory mappings. "
    f"Have the test keep fewer at once, {_NATIVELY}"
)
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
    guess = {-signal.SIGILL: _UNKNOWN_INSTRUCTION, 1: _UNEXPLAINED}.get(status, "")
    return f"{log[:_LOG_HEAD].strip()}\n{guess}".strip()
