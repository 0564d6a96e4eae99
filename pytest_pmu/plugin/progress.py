"""Showing a long run's progress: beneath pytest's line on a terminal, and as occasional lines in a log.

xdist's workers and the pytest that measures a revision have no terminal. They append their steps to a
file, which the user's own pytest reads.
"""

import json
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.plugin import private
from pytest_pmu.report.progress import Activity, Step, Tracker
from pytest_pmu.unpatched import NativeThread, _thread, open, os, tempfile, time

PLUGIN = "pmu-progress"
# In seconds: how long a run stays quiet, and the least time between two lines.
ON_A_TERMINAL, IN_A_LOG = (2.0, 0.0), (15.0, 30.0)
_TICK = 0.2
_LOG_WIDTH = 200
_WORKER_KEY = "pmu_progress"
# It is `against.recording.FOLDER_VARIABLE`, a module that is too slow to import in every run.
_IN_A_REVISION = "PYTEST_PMU_AGAINST"
_STEPS = "steps-for-{}.jsonl"
# Make room beneath the cursor, note its place, write there without wrapping, and go back.
_BENEATH, _ERASE = "\x1bD\x1b[A\x1b7\x1b[B\r\x1b[?7l{}\x1b[K\x1b[?7h\x1b8", "\x1b[J"


class _Display:
    def __init__(self, config: pytest.Config) -> None:
        self._writer = config.get_terminal_writer()
        self._write = self._writer.write
        # Without capture, a test's own output would run into a line that is redrawn.
        self._redraws = (
            sys.stdout.isatty()
            and os.name == "posix"
            and os.environ.get("TERM") != "dumb"
            and not os.environ.get("CI")
            and config.getoption("capture", None) not in ("no", "tee-sys")
        )
        quiet, self._interval = ON_A_TERMINAL if self._redraws else IN_A_LOG
        self._due = time.monotonic() + quiet
        self._lock, self._drawn = _thread.RLock(), False
        if self._redraws:
            vars(self._writer)["write"] = self._erase_and_write

    def _erase_and_write(self, *arguments: Any, **options: Any) -> None:
        with self._lock:
            self.erase()
            self._write(*arguments, **options)

    def erase(self) -> None:
        with self._lock:
            if self._drawn:
                self._drawn = False
                self._control(_ERASE)

    def update(self, tracker: Tracker) -> None:
        now = time.monotonic()
        width = self._writer.fullwidth - 1 if self._redraws else _LOG_WIDTH
        if now < self._due or not (line := tracker.line(now, width)):
            return
        self._due = now + self._interval
        with self._lock:
            if self._redraws:
                self._drawn = True
                self._control(_BENEATH.format(line))
            else:
                self._write(("\n" if self._writer.width_of_current_line else "") + line + "\n", flush=True)

    def _control(self, codes: str) -> None:
        """Past pytest's writer, which would count the codes into the width of its line."""
        self._writer.flush()
        sys.stdout.write(codes.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        sys.stdout.flush()


class Progress:
    def __init__(self, config: pytest.Config, *, everything: bool) -> None:
        """`everything` is --pmu-all."""
        self._config, self._everything = config, everything
        self._measured: set[str] = set()
        self._begun: set[str] = set()
        self._tracker = Tracker()
        self._of_baseline = _IN_A_REVISION in os.environ
        self._report_to: str | None = None
        """The file of steps. Of the processes that share it, the one with the display only reads."""
        self._display: _Display | None = None
        if hasattr(config, "workerinput"):
            self._report_to = config.workerinput.get(_WORKER_KEY)
        elif self._of_baseline:
            self._report_to = os.path.join(os.environ[_IN_A_REVISION], _STEPS.format(os.getppid()))
        elif config.pluginmanager.has_plugin("terminalreporter"):
            self._display = _Display(config)
        self._read: dict[int, int] = {}
        """How far each file of steps has been read, by its inode."""

    def step(
        self, item: pytest.Item, activity: Activity, total: int = 0, batch: str = "", *, isolated: bool
    ) -> AbstractContextManager[None]:
        """Around some work on a test. "measuring" is always counted against all the measured tests."""
        if activity == "measuring":
            total = len(self._measured)
        elif total:
            batch += getattr(self._config, "workerinput", {}).get("workerid", "")
        self._add(Step(activity, item.nodeid, total, batch, self._of_baseline))
        return self._waiting() if isolated and self._display else nullcontext()

    @contextmanager
    def following_baseline(self) -> Iterator[None]:
        """Around the measuring of a revision."""
        self._tracker = Tracker()
        # The path is not passed down, since every variable and argument is a condition of the measurement.
        pattern = f"pmu-*/run/{_STEPS.format(os.getpid())}"
        with self._waiting(lambda: Path(tempfile.gettempdir()).glob(pattern)):
            yield
        self._tracker = Tracker()

    def _add(self, step: Step) -> None:
        self._begun.add(step.test)
        if self._display:
            self._tracker.add(step, time.monotonic())
            self._display.update(self._tracker)
        elif self._report_to:
            # One unbuffered write, so that the lines of several processes do not mix.
            with suppress(OSError), open(self._report_to, "ab", buffering=0) as file:
                file.write(json.dumps(step).encode() + b"\n")

    def _read_steps(self, path: Path) -> None:
        with suppress(OSError), open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if hasattr(os, "getuid") and status.st_uid != os.getuid():
                return
            file.seek(self._read.get(status.st_ino, 0))
            while (line := file.readline()).endswith(b"\n"):
                self._tracker.add(Step(*json.loads(line)), time.monotonic())
                self._read[status.st_ino] = file.tell()

    @contextmanager
    def _waiting(self, files: Callable[[], Iterable[Path]] = tuple) -> Iterator[None]:
        """Keep the display current. The thread must never be there while this process measures itself."""
        display, busy = self._display, _thread.allocate_lock()
        if display is None:
            yield
            return

        def tick() -> None:
            with suppress(OSError, ValueError):  # the terminal has gone, which pytest will notice
                while not busy.acquire(timeout=_TICK):
                    for path in files():
                        self._read_steps(path)
                    display.update(self._tracker)

        busy.acquire()
        thread = NativeThread(tick)
        try:
            yield
        finally:
            busy.release()
            thread.join()
            display.erase()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._measured = {
            item.nodeid
            for item in session.items
            if item.get_closest_marker("pmu") or (self._everything and isinstance(item, pytest.Function))
        }

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._measured and nodeid not in self._begun:
            self._add(Step("measuring", nodeid, len(self._measured), "", self._of_baseline))

    def pytest_sessionfinish(self) -> None:
        if self._of_baseline and not hasattr(self._config, "workerinput"):
            self._add(Step("nothing", ""))  # an install may follow

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._display and (folder := private.temporary_folder(self._config)):
            self._report_to = os.fspath(folder / _STEPS.format(os.getpid()))
        node.workerinput[_WORKER_KEY] = self._report_to

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not (self._config.pluginmanager.has_plugin("dsession") and (path := self._report_to)):
            return (yield)
        with self._waiting(lambda: [Path(path)]):
            return (yield)


def progress_of(node: pytest.Item | pytest.Session) -> Progress:
    progress = node.config.pluginmanager.get_plugin(PLUGIN)
    assert isinstance(progress, Progress)
    return progress
