"""One worker, as pytest's own process sees it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import RunStopped
from pytest_pmu.workers import pinning
from pytest_pmu.workers.messages import Briefing, Progress, Ready, Request, send
from pytest_pmu.workers.watchdog import Watchdog

# The heap is shifted before anything is imported, so that in each layout everything lies elsewhere.
_BOOTSTRAP = """\
import gc, sys
gc.disable()  # until pytest has started
layout, descriptor = int(sys.argv[1]), int(sys.argv[2])
held = [b"x" * (n * 37 * layout % 700) for n in range(layout * 211)], [object() for _ in range(layout * 7)]
import json
with open(sys.argv[3], encoding="utf-8") as paths:
    sys.path[:] = json.load(paths)
from pytest_pmu.plugin.worker import main
sys.exit(main(descriptor))
"""
_POLL_SECONDS = 0.1
_SECONDS_TO_TIDY_UP = 30
_LOG_TAIL = 6000


class WorkerLost(PmuError):
    """The worker died, hung or never started."""


class Worker:
    def __init__(self, briefing: Briefing, layout: int, *, capture: bool) -> None:
        """Start it, and wait until it has collected. `capture` keeps its output off the terminal."""
        surroundings, self.launcher = briefing.surroundings, briefing.launcher
        self.folder = Path(tempfile.mkdtemp(prefix="pytest-pmu-"))
        self._log, self._log_start = self.folder / "output", 0
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        paths = self.folder / "paths.json"
        paths.write_text(json.dumps(surroundings.sys_path), encoding="utf-8")
        bootstrap = ["-c", _BOOTSTRAP, str(layout), str(theirs.fileno()), os.fspath(paths)]
        with theirs, self._log.open("ab") as log, pinning.fixed_addresses():
            self._process = subprocess.Popen(
                [*self.launcher.command(self.folder), *surroundings.interpreter, *bootstrap],
                cwd=surroundings.directory,
                env=pinning.pinned_environment(surroundings.environment, layout, self.launcher),
                stdin=subprocess.DEVNULL,
                stdout=log if capture else None,
                stderr=log if capture else None,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C reaches it once, through us
            )
        self._timeout = max(briefing.settings.timeout, 60)
        self.ready: Ready = self.ask(briefing._replace(folder=self.folder))
        self._timeout = briefing.settings.timeout

    def ask(self, message: object, slowdown: float = 1.0) -> Any:
        """Send a message and serve the worker until it answers. Raises WorkerLost."""
        self._log_start = self._log.stat().st_size
        try:
            send(self._connection, message)
            answer = self._answer(max(slowdown, self.launcher.slowdown))
        except (EOFError, OSError):
            raise self._lost(*self._cause_of_death()) from None
        except WorkerLost:
            raise
        except BaseException:
            self._signal(signal.SIGINT)
            self.close()
            raise
        if isinstance(answer, RunStopped | KeyboardInterrupt):
            self.close()
            raise answer
        return answer

    def close(self) -> None:
        """Let the worker tear down its fixtures and end; a second Ctrl-C does not wait for that."""
        if self._connection.closed:
            return
        try:
            self._connection.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_TIDY_UP * min(self.launcher.slowdown, 4))
        finally:
            self._signal(signal.SIGKILL)
            self._process.wait()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _answer(self, slowdown: float) -> Any:
        connection, watchdog = self._connection, Watchdog(self._process.pid, slowdown, self._timeout)
        while True:
            if not connection.poll(_POLL_SECONDS):
                if self._process.poll() is not None and not connection.poll():
                    raise EOFError  # its children hold the socket open
                if watchdog.expired():
                    self._process.send_signal(signal.SIGABRT)  # faulthandler then says where each thread is
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(5)
                    raise self._lost(watchdog.complaint())
            elif isinstance(message := connection.recv(), Progress):
                watchdog.restart(message.timeout)
            elif isinstance(message, Request):
                send(connection, self.launcher.answer(self.folder, message.content))
            else:
                return message

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _cause_of_death(self) -> tuple[str, str]:
        """A sentence, and the name of the signal if there was one."""
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return (
                "closed its connection to pytest. Does the test close descriptors that it did not open?",
                "",
            )
        if status >= 0:
            return f"exited with status {status}.", ""
        name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
        return f"was killed by {name}.{' It may have run out of memory.' * (name == 'SIGKILL')}", name

    def _lost(self, cause: str, signal_name: str = "") -> WorkerLost:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # what it started must not outlive it
        said = self._log.read_bytes()[self._log_start :].decode(errors="replace")
        said += self.launcher.explain_death(self.folder, self._process.pid, signal_name)
        self.close()
        return WorkerLost(
            f"The measuring process{self.launcher.label} {cause}\n{_without_our_frames(said)}".rstrip()
        )


def _without_our_frames(output: str) -> str:
    """The end of the output. A fatal error lists the frames of pytest and of this package too."""
    ours = ("/_pytest/", "/pluggy/", "/pytest_pmu/", '"<string>"')
    lines = (line for line in output.splitlines() if not (", line " in line and any(o in line for o in ours)))
    return "\n".join(lines)[-_LOG_TAIL:]
