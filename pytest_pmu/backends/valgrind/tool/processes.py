"""The counts of the processes that a region or a command started, from the events that they reported."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from pytest_pmu.backends.valgrind import unknown_instructions
from pytest_pmu.backends.valgrind.failures import known_cause, log_of
from pytest_pmu.backends.valgrind.tool.requests import COLUMNS, FORKS
from pytest_pmu.counters import tasks
from pytest_pmu.counters.multiprocessing_helpers import is_fork_server
from pytest_pmu.model import Note
from pytest_pmu.room import NO_ROOM
from pytest_pmu.unpatched import open, os, signal, time

_Event = dict[str, Any]
_UNFINISHED = "Wait for all that it starts, or say children=False to leave them out."
_LET_IT_END = "Let it end by itself: for a multiprocessing.Pool, call close() and join()."
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE")
_SECONDS_FOR_A_SERVER = 60


def counts_of_processes(report: str, forks: int, *, from_exec: bool = False) -> Counter[str] | Note:
    """Their sum, or why it would be too low. `forks` is how many the measuring process itself started.

    With `from_exec`, what such a process did while it was still a copy of the measuring one is left out.
    """
    try:
        events = _final_events(f"{report}.processes")
        os.unlink(f"{report}.processes")
    except (OSError, ValueError):
        return Note("process-unreported", f"a process could not report. {NO_ROOM}")
    lives = _lives(events)
    # A process that is killed for an unknown instruction often takes others of a pipeline with it.
    if faults := [fault for life in lives if (fault := _fault(life, os.path.dirname(report)))]:
        return min(faults, key=lambda fault: fault.code != "unknown-instruction")
    total: Counter[str] = Counter()
    for event in events:
        if "counts" in event:
            counts = dict(zip(COLUMNS, event["counts"], strict=True))
            forks += counts.pop(FORKS)
            if event["replaced"] or not from_exec:
                total.update(counts)
    if len(lives) != forks:
        return Note("process-outlived", f"a process had only just started at the end. {_UNFINISHED}")
    return total


def _final_events(path: str) -> list[_Event]:
    """The fork server of a program that has exited ends by itself a moment later, and is waited for."""
    deadline = time.monotonic() + _SECONDS_FOR_A_SERVER
    while time.monotonic() < deadline:
        unfinished = [life for life in _lives(_events(path)) if life[-1]["event"] in ("started", "exec")]
        if not (unfinished and all(map(_is_abandoned_server, unfinished))):
            break
        time.sleep(0.01)
    return _events(path)


def _events(path: str) -> list[_Event]:
    with open(path, "rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def _is_abandoned_server(life: list[_Event]) -> bool:
    pid = life[0]["pid"]
    is_worker = not any(event["event"] == "exec" for event in life)
    return not is_worker and is_fork_server(pid) and pid not in tasks.own_descendants()


def _lives(events: list[_Event]) -> list[list[_Event]]:
    """The events of each process. The kernel may give an id out again."""
    lives: list[list[_Event]] = []
    latest: dict[int, list[_Event]] = {}
    for event in events:
        life = latest.get(event["pid"])
        if event["event"] == "started" and (life is None or life[-1]["event"] != "exec"):
            life = latest[event["pid"]] = []
            lives.append(life)
        if life is not None:
            life.append(event)
    return lives


def _fault(life: list[_Event], folder: str) -> Note | None:
    kinds = {event["event"]: event for event in life}
    last = life[-1]["event"]
    program = os.path.basename(kinds.get("privileged", kinds["started"])["program"])
    process = f"the process `{program}`"
    unknown, machine = kinds.get(unknown_instructions.EVENT), os.uname().machine
    # On Arm, libraries try instructions and live on.
    if unknown and (last != "exited" or machine == "x86_64"):
        return Note("unknown-instruction", f"{process} {unknown_instructions.described(unknown, machine)}")
    if "privileged" in kinds:
        return Note("process-unfollowed", f"valgrind cannot run `{program}`, which is setuid or setgid.")
    if last == "exited" or "left out" in kinds:
        return None
    if last == "reaped":
        number = life[-1]["signal"]
        # That is how a pipeline ends whose reader needs no more.
        if number == signal.SIGPIPE and "killed" in kinds:
            return None
        name = _signal_name(number)
        remedy = "Run it by itself to see why it crashes." if name in _CRASHES else _LET_IT_END
        return Note("process-killed", f"{process} was killed by {name}. {remedy}")
    if last == "killed":
        return Note("process-killed", f"{process} was killed by a signal. {_LET_IT_END}")
    if _is_running(life[-1]["pid"]):
        return Note("process-outlived", f"{process} was still running at the end. {_UNFINISHED}")
    if last == "exec":
        return Note("process-unfollowed", f"valgrind could not run `{life[-1]['program']}`.")
    if cause := known_cause(log_of(folder, life[-1]["pid"])):
        return Note("process-killed", f"valgrind failed in {process}. {cause}")
    return Note(
        "process-killed",
        f"{process} was killed, or valgrind failed in it and said why on its standard error. {_LET_IT_END}",
    )


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def _is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2][:1] not in (b"Z", b"X")
    except OSError:
        return False
