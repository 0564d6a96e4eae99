"""One measuring child, as pytest's own process sees it."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.backends.protocol import SLOWDOWN
from pytest_pmu.backends.valgrind.launch import ENVIRONMENT, Simulation
from pytest_pmu.backends.valgrind.store import DumpStore
from pytest_pmu.errors import PmuError
from pytest_pmu.plugin.isolation import pinning
from pytest_pmu.plugin.isolation.messages import Briefing, Channel, Progress, Ready, Stopped, TakeDumps
from pytest_pmu.plugin.isolation.watchdog import Watchdog

# The heap is shifted before anything is imported, so that in each layout everything lies elsewhere.
_BOOTSTRAP = """\
import gc, sys
gc.disable()  # until pytest has started
layout, descriptor = int(sys.argv[1]), int(sys.argv[2])
held = [b"x" * (n * 37 * layout % 700) for n in range(layout * 211)], [object() for _ in range(layout * 7)]
import json
with open(sys.argv[3], encoding="utf-8") as paths:
    sys.path[:] = json.load(paths)
from pytest_pmu.plugin.isolation.child import main
sys.exit(main(descriptor))
"""
_POLL_SECONDS = 0.1
_SECONDS_TO_TIDY_UP = 30
_LOG_TAIL = 6000


class ChildLost(PmuError):
    """The child died, hung or never started."""


class ChildProcess:
    def __init__(
        self,
        briefing: Briefing,
        simulation: Simulation | None,
        layout: int,
        *,
        environment: Mapping[str, str],
        directory: Path,
        timeout: float,
        capture: bool,
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="pytest-pmu-"))
        self._simulated = simulation is not None
        self.timeout = timeout
        self._log = self._folder / "output"
        self._log_start = 0
        self.dumps = DumpStore(self._folder)
        self._socket, theirs = socket.socketpair()
        self._channel = Channel(self._socket.fileno())
        paths = self._folder / "paths.json"
        paths.write_text(json.dumps(list(map(os.fspath, sys.path))), encoding="utf-8")
        command = [
            sys.executable,
            *_interpreter_options(),
            "-c",
            _BOOTSTRAP,
            str(layout),
            str(theirs.fileno()),
        ]
        environment = pinning.pinned_environment(environment, layout)
        if simulation:
            command[:0] = simulation.command(self._folder, "--instr-atstart=no")
            environment |= ENVIRONMENT
            briefing = briefing._replace(dump_folder=self._folder)
        with theirs, self._log.open("ab") as log, pinning.fixed_addresses():
            self._process = subprocess.Popen(
                [*command, paths],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log if capture else None,
                stderr=log if capture else None,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C reaches it once, through us
            )
        self.ready: Ready = self.ask(briefing, "valgrind" if simulation else None)

    def ask(self, message: object, backend: str | None = None) -> Any:
        """Send a message and serve the child until it answers. Raises ChildLost."""
        self._log_start = self._log.stat().st_size
        try:
            self._channel.send(message)
            return self._answer(SLOWDOWN.get("valgrind" if self._simulated else backend or "", 1.0))
        except (EOFError, ConnectionError):
            raise self._lost(self._cause_of_death()) from None
        except ChildLost:
            raise
        except BaseException:
            self._signal(signal.SIGINT)
            self.close()
            raise

    def close(self) -> None:
        """Let the child tear down its fixtures and end; a second Ctrl-C does not wait for that."""
        if not self._folder.exists():
            return
        try:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_TIDY_UP * (4 if self._simulated else 1))
        finally:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._socket.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _answer(self, slowdown: float) -> Any:
        watchdog = Watchdog(self._process.pid, slowdown, self.timeout)
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        while True:
            if not poller.poll(_POLL_SECONDS * 1000):
                if self._process.poll() is not None and not poller.poll(
                    0
                ):  # its children may hold the socket
                    raise EOFError
                if watchdog.expired():
                    raise self._lost(watchdog.complaint(), traceback=True)
                continue
            message = self._channel.receive()
            if isinstance(message, Progress):
                watchdog.restart(message.timeout)
            elif isinstance(message, TakeDumps):
                self._channel.send(self._take(message))
            elif isinstance(message, Stopped):
                self.close()
                if message.reason is None:
                    raise KeyboardInterrupt
                pytest.exit(message.reason, message.returncode)
            else:
                return message

    def _take(self, request: TakeDumps) -> object:
        try:
            return self.dumps.take(Path(request.folder), request.pattern)
        except PmuError as error:
            return error

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _cause_of_death(self) -> str:
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return "closed its connection to pytest. Does the test close descriptors that it did not open?"
        if status >= 0:
            return f"exited with status {status}."
        name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
        hint = {
            "SIGKILL": " It may have run out of memory.",
            "SIGILL": " Valgrind does not know every instruction, AVX-512 among them." * self._simulated,
        }
        return f"was killed by {name}.{hint.get(name, '')}"

    def _lost(self, cause: str, *, traceback: bool = False) -> ChildLost:
        if traceback:  # pytest's faulthandler then says where each thread is
            self._process.send_signal(signal.SIGABRT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # what it started must not outlive it
        said = self._log.read_bytes()[self._log_start :]
        said += b"".join(log.read_bytes() for log in self._folder.glob(f"log.{self._process.pid}"))
        self.close()
        process = "The measuring process" + " (under valgrind)" * self._simulated
        return ChildLost(f"{process} {cause}\n{_telling_part(said.decode(errors='replace'))}".rstrip())


def _telling_part(output: str) -> str:
    """Without the frames of pytest and of this package, which a fatal error lists too."""
    ours = ("/_pytest/", "/pluggy/", "/pytest_pmu/", '"<string>"')
    lines = (line for line in output.splitlines() if not (", line " in line and any(o in line for o in ours)))
    return "\n".join(lines)[-_LOG_TAIL:]


def _interpreter_options() -> list[str]:
    """Those that change what code does. -E and -I are left out: they would undo the pinning."""
    switches = {"-O": sys.flags.optimize, "-B": sys.dont_write_bytecode, "-s": sys.flags.no_user_site}
    options = [switch for switch, times in switches.items() for _ in range(times)]
    options += (f"-W{warning}" for warning in sys.warnoptions)
    return options + [
        f"-X{name}" if value is True else f"-X{name}={value}" for name, value in sys._xoptions.items()
    ]
