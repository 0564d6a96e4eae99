"""Showing a long run's progress: beneath pytest's line on a terminal, and as occasional lines in a log."""

import sys
from contextlib import suppress
from typing import Any

import pytest

from pytest_pmu.report.progress import Tracker
from pytest_pmu.report.text import printable
from pytest_pmu.unpatched import os, time

# In seconds: how long a run stays quiet, and the least time between two lines.
ON_A_TERMINAL, IN_A_LOG = (2.0, 0.1), (15.0, 30.0)
_LOG_WIDTH = 200
# Make room beneath the cursor, note its place, write there without wrapping, and go back.
_BENEATH, _ERASE = "\x1bD\x1b[A\x1b7\x1b[B\r\x1b[?7l{}\x1b[K\x1b[?7h\x1b8", "\x1b[J"


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self.suffix = ""
        """It follows each activity, and tells the side that is being measured."""
        self.total = 0
        """If not 0, how many tests the whole run measures, one at a time."""
        self._tracker, self._drawn, self._writer = Tracker(), False, None
        if config.pluginmanager.has_plugin("terminalreporter") and not hasattr(config, "workerinput"):
            self._writer = config.get_terminal_writer()
        # Without capture, a test's own output would run into a line that is redrawn.
        self._redraws = (
            self._writer is not None
            and sys.stdout.isatty()
            and os.name == "posix"
            and os.environ.get("TERM") != "dumb"
            and not os.environ.get("CI")
            and config.getoption("capture", None) not in ("no", "tee-sys")
        )
        quiet, self._interval = ON_A_TERMINAL if self._redraws else IN_A_LOG
        self._due = time.monotonic() + quiet
        if self._writer and self._redraws:
            self._write = self._writer.write
            vars(self._writer)["write"] = self._erase_and_write

    def step(self, activity: str, test: str, total: int) -> None:
        """Work on one of `total` tests begins."""
        self._tracker.add(activity + self.suffix, test, self.total or total, time.monotonic())
        self.tick()

    def tick(self) -> None:
        now = time.monotonic()
        if self._writer is None or now < self._due:
            return
        if not (line := self._tracker.line(now, self._writer.fullwidth - 1 if self._redraws else _LOG_WIDTH)):
            return
        self._due = now + self._interval
        with suppress(OSError, ValueError):  # the terminal has gone, which pytest will notice
            if self._redraws:
                self._drawn = True
                self._control(_BENEATH.format(line))
            else:
                self.show(f"\n{line}")
                self.show("\n")

    def show(self, text: str) -> None:
        """Text that stays. If it starts with a line break, it starts on a line of its own."""
        if self._writer:
            line_break = "\n" if text.startswith("\n") and self._writer.width_of_current_line else ""
            self._writer.write(line_break + printable(text.removeprefix("\n")), flush=True)

    def _erase_and_write(self, *arguments: Any, **options: Any) -> None:
        if self._drawn:
            self._drawn = False
            self._control(_ERASE)
        self._write(*arguments, **options)

    def _control(self, codes: str) -> None:
        """Past pytest's writer, which would count the codes into the width of its line."""
        assert self._writer
        self._writer.flush()
        sys.stdout.write(codes.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        sys.stdout.flush()
