"""One worker, as pytest's own process sees it."""

import marshal
import math
import socket
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import RunStopped
from pytest_pmu.unpatched import open, os, select, shutil, signal, subprocess, tempfile
from pytest_pmu.workers import pinning
from pytest_pmu.workers.deaths import cause_of_death, explanation, last_words
from pytest_pmu.workers.messages import CAPTURE_FILES, MODULES_FILE, Briefing, Progress, Ready, send
from pytest_pmu.workers.surroundings import Surroundings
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
    """What went wrong as a worker exited, or else what it printed."""

    text: str
    failed: bool


class Worker:
    def __init__(self, surroundings: Surroundings, launcher: Launcher, layout: int, *, capture: bool) -> None:
        """It imports pytest, and then waits for `brief`. `capture` keeps its output off the terminal."""
        self.surroundings, self.launcher = surroundings, launcher
        self.folder = Path(tempfile.mkdtemp(prefix="pytest-pmu-", dir=surroundings.temporary))
        self._with_users_paths = surroundings.with_users_paths
        self._log, self._log_start = self.folder / "output", 0
        self.modules: list[str] = []
        """Once it has ended: the top-level modules that it had imported."""
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            os.set_blocking(end.fileno(), True)  # gevent, or a default timeout, would have it otherwise
        self._connection = Connection(ours.detach())
        paths = self.folder / "paths"
        paths.write_bytes(marshal.dumps(tuple(map(str, surroundings.sys_path)), 2))
        launch = self.launcher.command(self.folder, surroundings.root)
        bootstrap = ["-c", _BOOTSTRAP, str(layout), str(theirs.fileno()), os.fspath(paths)]
        with theirs, self._log.open("ab") as log, pinning.fixed_addresses():
            self._process = subprocess.Popen(
                [*launch, *pinning.pinned_interpreter(surroundings), *bootstrap],
                cwd=surroundings.directory,
                env=pinning.pinned_environment(surroundings, layout, self.launcher),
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

    def brief(self, briefing: Briefing) -> None:
        """Have it start pytest, and wait until it has collected. Raises WorkerLost."""
        surroundings = briefing.surroundings
        self._timeout = briefing.timeout and max(briefing.timeout, _SECONDS_TO_START)
        ready: Ready = self.ask(
            briefing._replace(surroundings=replace(surroundings, copies={}), folder=self.folder)
        )
        self.ready = self._with_users_paths(ready)
        self.ids = dict(zip(self.ready.fingerprints, ready.fingerprints, strict=True))
        """The worker's id for each test. It differs where a parameter is a path in a copied folder."""
        self._timeout = briefing.timeout

    def ask(self, message: object, slowdown: float = 1.0) -> Any:
        """Send a message and serve the worker until it answers. Raises WorkerLost."""
        self._log_start = self._log.stat().st_size
        try:
            send(self._connection, message)
            answer = self._answer(max(slowdown, self.launcher.slowdown))
        except (EOFError, OSError):
            raise self._lost(self._cause_of_death()) from None
        except WorkerLost:
            raise
        except BaseException:
            self._interrupt()
            raise
        if isinstance(answer, RunStopped | KeyboardInterrupt):
            self.end()
            raise answer
        return answer

    def end(self) -> Ending:
        """Let the worker tear down its fixtures and exit; a second Ctrl-C does not wait for that."""
        try:
            self._log_start = self._log.stat().st_size
            # Closing would not do: a process that a test has forked here holds the socket too.
            with suppress(OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as ours:
                ours.shutdown(socket.SHUT_RDWR)
            # Tidying up may compute for longer than any run does, so only waiting has the shorter limit.
            waiting = self._timeout or _SECONDS_TO_TIDY_UP
            watchdog = Watchdog(self._process.pid, math.inf, max(waiting, _SECONDS_TO_EXIT), waiting)
            while not self._exits_within(_POLL_SECONDS):
                if watchdog.expired():
                    self._abort()
                    raise self._lost(
                        f"did not exit, and was stopped after {watchdog.seconds:,.1f} s. "
                        "End the threads that the tests start, or raise --pmu-timeout."
                    )
            if self._process.returncode:
                raise self._lost(self._cause_of_death())
            with suppress(OSError):
                self.modules = os.fsdecode((self.folder / MODULES_FILE).read_bytes()).split()
            return Ending(last_words(self._said()).strip(), failed=False)
        except WorkerLost as lost:
            return Ending(str(lost), failed=True)
        finally:
            self.kill()

    def _interrupt(self) -> None:
        """Pass Ctrl-C on. A worker that is in native code, or ignores it, is not waited for."""
        try:
            self._signal(signal.SIGINT)
            if self._has_sent(_SECONDS_TO_REACT):
                self.end()
        finally:
            self.kill()

    def _abort(self) -> None:
        self._process.send_signal(signal.SIGABRT)  # faulthandler then says where each thread is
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

    def _answer(self, slowdown: float) -> Any:
        connection, watchdog = self._connection, Watchdog(self._process.pid, slowdown, self._timeout)
        while True:
            if not self._has_sent(_POLL_SECONDS):
                if self._process.poll() is not None and not self._has_sent(0):
                    raise EOFError  # its children hold the socket open
                if watchdog.expired():
                    self._abort()
                    raise self._lost(watchdog.complaint())
            elif isinstance(message := connection.recv(), Progress):
                watchdog.restart(message.timeout)
            else:
                return message

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _cause_of_death(self) -> str:
        if not self._exits_within(_SECONDS_TO_REACT):
            return "closed its connection to pytest. Does the test close descriptors that it did not open?"
        return cause_of_death(self._process.returncode)

    def _lost(self, cause: str) -> WorkerLost:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # what it started must not outlive it
        process, output = self._process, self._captured() + self._said()
        said = explanation(self.launcher, self.folder, process.pid, process.returncode or 0, output)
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
