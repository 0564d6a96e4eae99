"""One worker and its forks, as pytest's own process sees them."""

import marshal
import math
import pickle
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import Job, RunStopped
from pytest_pmu.unpatched import open, os, select, shutil, signal, subprocess
from pytest_pmu.workers import pinning
from pytest_pmu.workers.deaths import cause_of_death, explanation, last_words
from pytest_pmu.workers.messages import (
    CAPTURE_FILES,
    TEMPORARY,
    Briefing,
    End,
    Ended,
    Fork,
    NewModules,
    RunBegins,
    send,
)
from pytest_pmu.workers.watchdog import Watchdog

# The heap is shifted before anything is imported, so that in each layout everything lies elsewhere.
# An allocator keeps each size apart, so every size is taken, up to those whose mappings move the libraries.
_BOOTSTRAP = """\
import gc, sys
gc.disable()  # until pytest has started
layout, descriptor = int(sys.argv[1]), int(sys.argv[2])
held = [b"x" * (n * 37 * layout % 700) for n in range(layout * 211)], [object() for _ in range(layout * 7)]
larger = [bytes(int(700 * 1.1 ** (n / layout))) for n in range(layout * 60)]
import marshal  # built in, so no file in the current folder stands in for it
with open(sys.argv[3], "rb") as paths:
    sys.path[:] = marshal.load(paths)
if sys.argv[4:]:
    from pytest_pmu.workers import probes
    probes.start(sys.argv[4])
from pytest_pmu.plugin.worker import main
sys.exit(main(descriptor))
"""
# If pytest is killed, the pipe closes without a line. The worker's folder goes, and what it started ends.
_CLEAN_UP = 'trap "" HUP INT TERM USR1 USR2; read -r _ || { command -p rm -rf -- "$1"; kill -KILL 0; }'
_POLL_SECONDS = 0.1
_SECONDS_TO_START = 600
_SECONDS_TO_TIDY_UP = 30
_SECONDS_TO_EXIT = 120
_SECONDS_TO_REACT = 5
_CAPTURED_TAIL = 1 << 16


class WorkerLost(PmuError):
    """The worker died, hung or never started."""


class Ending(NamedTuple):
    """What went wrong as a worker or a fork exited, or else what it printed."""

    text: str
    failed: bool


class Worker:
    def __init__(self, briefing: Briefing, layout: int, tick: Callable[[], None], *, capture: bool) -> None:
        """Returns once pytest has started in it, or raises WorkerLost.

        `tick` is called often while it is waited for. `capture` keeps its output off the terminal.
        """
        start, self.launcher, self.folder = briefing.start, briefing.launcher, briefing.folder
        self._with_users_paths, self._timeout, self._tick = start.with_users_paths, briefing.timeout, tick
        self._log, self._log_start = self.folder / "output", 0
        self.modules: dict[str, str] = {}
        """The file of each module that it or a fork has imported."""
        (self.folder / TEMPORARY).mkdir()
        variables = pinning.pinned_environment(start, layout, self.launcher)
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            os.set_blocking(end.fileno(), True)  # gevent, or a default timeout, would have it otherwise
        self._connection = Connection(ours.detach())
        paths = self.folder / "paths"
        paths.write_bytes(marshal.dumps(tuple(map(str, start.sys_path)), 2))
        launch = self.launcher.command(self.folder, start.root)
        bootstrap = ["-c", _BOOTSTRAP, str(layout), str(theirs.fileno()), os.fspath(paths)]
        if briefing.watch:
            (self.folder / "watch").write_bytes(pickle.dumps(briefing.watch))
            bootstrap.append(os.fspath(self.folder / "watch"))
        addresses = nullcontext() if self.launcher.random_addresses else pinning.fixed_addresses()
        with theirs, self._log.open("ab") as log, addresses:
            self._process = subprocess.Popen(
                [*launch, *pinning.pinned_interpreter(start), *bootstrap],
                cwd=start.directory,
                env={**variables, "TMPDIR": os.fspath(self.folder / TEMPORARY)},
                stdin=subprocess.DEVNULL,
                stdout=log if capture else None,
                stderr=log if capture else None,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C reaches it once, through us
            )
        self._group_killer = subprocess.Popen(
            ["/bin/sh", "-c", _CLEAN_UP, "sh", self.folder],
            stdin=subprocess.PIPE,
            process_group=self._process.pid,
        )
        self.pids = [self._process.pid]
        """The worker's, and those of the forks that are alive. The last one answers."""
        self.ask(briefing._replace(start=replace(start, copies={}), watch=None))

    def ask(self, message: object, slowdown: float | None = None) -> Any:
        """Send a message and wait for its answer. Raises WorkerLost.

        A job has its back end's `slowdown`. Anything else may take as long as starting does.
        """
        limit = self._timeout
        if limit and slowdown is None:
            limit = max(limit, _SECONDS_TO_START)
        watchdog = Watchdog(self._process.pid, max(slowdown or 1, self.launcher.slowdown), limit)
        answer = self._exchange(message, watchdog, watchdog.complaint)
        if isinstance(answer, Ended):
            raise self._lost(cause_of_death(answer.status), answer.status)
        if isinstance(answer, RunStopped | KeyboardInterrupt):
            self.end()
            raise answer
        return answer

    def fork(self) -> str | None:
        """If the process cannot be forked, and so goes on by itself: what it has that is the cause."""
        answer: int | str = self.ask(Fork())
        if isinstance(answer, str):
            return answer
        self.pids.append(answer)
        return None

    def end_fork(self) -> tuple[Ending, bool]:
        """Let the latest fork tear down its fixtures and exit. Also says whether it used open files."""
        watchdog = self._watchdog_for_exit()
        ended: Ended = self._exchange(End(), watchdog, lambda: _did_not_exit(watchdog))
        if ended.status:
            raise self._lost(cause_of_death(ended.status), ended.status)
        self.pids.pop()
        return Ending(last_words(self._said()).strip(), failed=False), ended.changed_open_files

    def end(self) -> Ending:
        """The same for the worker with all its forks. A second Ctrl-C does not wait for that."""
        try:
            self._log_start = self._log.stat().st_size
            # Closing would not do: a process that a test has forked here holds the socket too.
            with suppress(OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as ours:
                ours.shutdown(socket.SHUT_RDWR)
            watchdog = self._watchdog_for_exit()
            while not self._exits_within(_POLL_SECONDS):
                if watchdog.expired():
                    self._abort()
                    raise self._lost(_did_not_exit(watchdog))
            if self._process.returncode:
                raise self._lost(self._cause_of_death())
            return Ending(last_words(self._said()).strip(), failed=False)
        except WorkerLost as lost:
            return Ending(str(lost), failed=True)
        finally:
            self.kill()

    def _watchdog_for_exit(self) -> Watchdog:
        """Tidying up may compute for longer than any run does, so only waiting has the shorter limit."""
        waiting = self._timeout or _SECONDS_TO_TIDY_UP
        return Watchdog(self._process.pid, math.inf, max(waiting, _SECONDS_TO_EXIT), waiting)

    def _exchange(self, message: object, watchdog: Watchdog, complaint: Callable[[], str]) -> Any:
        self._log_start, self._runs_job = self._log.stat().st_size, isinstance(message, Job)
        try:
            send(self._connection, message)
            return self._answer(watchdog, complaint)
        except (EOFError, OSError):
            raise self._lost(self._cause_of_death()) from None
        except WorkerLost:
            raise
        except BaseException:
            self._interrupt()
            raise

    def _interrupt(self) -> None:
        """Pass Ctrl-C on. A worker that is in native code, or ignores it, is not waited for."""
        try:
            self._signal(signal.SIGINT)
            if self._has_sent(_SECONDS_TO_REACT):
                self.end()
        finally:
            self.kill()

    def _abort(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pids[-1], signal.SIGABRT)  # faulthandler then says where each thread is
        if self.pids[1:]:
            self._has_sent(_SECONDS_TO_REACT)
        else:
            self._exits_within(_SECONDS_TO_REACT)

    def _has_sent(self, seconds: float) -> bool:
        """`Connection.poll` would run gevent's loop, which may take the worker's exit status."""
        poll = select.poll()
        poll.register(self._connection.fileno(), select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _exits_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _said(self) -> str:
        return self._with_users_paths(self._log.read_bytes()[self._log_start :].decode(errors="replace"))

    def kill(self) -> None:
        self._connection.close()
        if self._group_killer.returncode is None:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._group_killer.communicate(b"\n")
            shutil.rmtree(self.folder, ignore_errors=True)

    def _answer(self, watchdog: Watchdog, complaint: Callable[[], str]) -> Any:
        while True:
            self._tick()
            if not self._has_sent(self.launcher.seconds_between_looks):
                if self._runs_job:
                    self.launcher.look_at(self.folder, self.pids[-1])
                if self._process.poll() is not None and not self._has_sent(0):
                    raise EOFError  # its children hold the socket open
                if watchdog.expired():
                    self._abort()
                    raise self._lost(complaint())
                continue
            match self._connection.recv():
                case RunBegins(timeout):
                    watchdog.restart(timeout)
                case NewModules(modules):
                    self.modules |= modules
                case answer:
                    return answer

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _cause_of_death(self) -> str:
        if not self._exits_within(_SECONDS_TO_REACT):
            return "closed its connection to pytest. Does the test close descriptors that it did not open?"
        return cause_of_death(self._process.returncode)

    def _lost(self, cause: str, status: int | None = None) -> WorkerLost:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # what it started must not outlive it
        status, output = status or self._process.returncode or 0, self._captured() + self._said()
        said = explanation(self.launcher, self.folder, self.pids[-1], status, output)
        self.kill()
        return WorkerLost(f"The measuring process{self.launcher.label} {cause}\n{said}".rstrip())

    def _captured(self) -> str:
        """What pytest's capture held when the worker died, such as a library's or valgrind's last message."""
        held = b""
        for name in CAPTURE_FILES:
            with suppress(OSError), open(self.folder / name, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _CAPTURED_TAIL))
                held += file.read()
        return self._with_users_paths(held.decode(errors="replace"))


def _did_not_exit(watchdog: Watchdog) -> str:
    return (
        f"did not exit, and was stopped after {watchdog.seconds:,.1f} s. "
        "End the threads that the tests start, or raise --pmu-timeout."
    )
