"""Counting a region or a command, in a process that runs under the tool."""

import ctypes
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.tool import requests
from pytest_pmu.backends.valgrind.tool.layout import warmup_offset
from pytest_pmu.backends.valgrind.tool.processes import counts_of_processes
from pytest_pmu.model import Note, Scope
from pytest_pmu.native.call_costs import call_in_turn
from pytest_pmu.unpatched import subprocess

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_NO_ANSWER = Note("no-tool", "valgrind's counting tool did not answer. `pytest-pmu doctor` checks it.")


class Counted(NamedTuple):
    counts: Mapping[str, int]
    """By column, with those of the processes that were started."""
    report: tuple[str, bool]
    """For `profiles_in`."""
    started_processes: bool


class RegionCounter:
    """Each region is `prepare`, `begin`, `end`, `collect`. A process counts one at a time."""

    def __init__(self, scope: Scope, folder: Path, *, profile: bool) -> None:
        """`folder` is the one that the tool was started with."""
        self._folder = folder
        self._flags = (
            requests.ALL_THREADS * scope.threads
            | requests.CHILDREN * scope.children
            | requests.PROFILE * profile
        )
        self._exchange = _exchange(requests.BEGIN, requests.END)
        self.begin, self.end = self._exchange.begin, self._exchange.end

    def prepare(self) -> None:
        self._exchange.prepare(self._flags)

    def collect(self) -> Counted | Note:
        """The counts, or why there are none."""
        return _counted(self._exchange, self._folder, of_command=False)


def instructions_of(work: Callable[[], object]) -> int:
    """In the calling thread, with those of entering and leaving a region."""
    exchange = _exchange(requests.BEGIN, requests.END)
    exchange.prepare(0)
    call_in_turn(exchange.begin, work, exchange.end)
    return exchange.counts()["Ir"]


def run_command(
    folder: Path, argv: Any, options: Mapping[str, Any]
) -> "tuple[CompletedProcess[Any], Counted | Note]":
    """`subprocess.run`, and the counts of the program from its exec on, with all that it starts."""
    options = dict(options)
    check = options.pop("check", False)
    exchange = _exchange(requests.BEGIN_COMMAND, requests.END_COMMAND)
    exchange.prepare(0)
    exchange.begin()
    try:
        completed = subprocess.run(argv, **options)
    finally:
        exchange.end()
    counted = _counted(exchange, folder, of_command=True)
    if check and completed.returncode:
        error = subprocess.CalledProcessError(
            completed.returncode, completed.args, completed.stdout, completed.stderr
        )
        if isinstance(counted, Note):  # that may also be why it failed
            error.add_note(f"It was not counted: {counted.text}")
        raise error
    return completed, counted


def end_warmup() -> bool:
    """Have Python 3.11 specialise the latest region's code when it is next called. False if it cannot."""
    words, request = _warmup_request()
    if (offset := warmup_offset()) is not None:
        words[:] = offset, 0
        request()
    return offset is not None and bool(words[1])


@cache
def _warmup_request() -> tuple[Any, Callable[[], None]]:
    words = (ctypes.c_uint64 * 2)()
    return words, client.request(requests.END_WARMUP, ctypes.addressof(words))


def _counted(exchange: requests.Exchange, folder: Path, *, of_command: bool) -> Counted | Note:
    if not exchange.answered:
        return _NO_ANSWER
    counts, report = exchange.counts(), exchange.report(folder)
    if forks := counts.pop(requests.FORKS):
        theirs = counts_of_processes(report, forks, from_exec=of_command)
        if not isinstance(theirs, Counter):
            return theirs
        counts = {column: count + theirs[column] for column, count in counts.items()}
    return Counted(counts, (report, of_command), bool(forks))


_exchange = cache(requests.Exchange)
