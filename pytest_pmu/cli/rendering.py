"""What the commands that report on sessions share: their options, and where their text goes."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from pytest_pmu.cli.output import add_output_arguments
from pytest_pmu.report.table import Terminal
from pytest_pmu.sessions.storage import is_stored

_UNLIMITED = 10_000


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser, "markdown", "html")
    parser.add_argument("-v", "--verbose", action="store_true", help="leave no row or note out of the text")


def add_tolerance_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        action="append",
        default=[],
        metavar="[NAME=]AMOUNT",
        help="such as 1%%, 500 or IPC=-5%%; repeatable; a marker's own still wins",
    )


def storage_of(session: Path) -> Path | None:
    """The folder whose history an HTML report charts: that of a numbered session, such as .pmu/0007.pmu."""
    return session.parent if is_stored(session) else None


def terminal_for(arguments: argparse.Namespace) -> Terminal:
    """A file or a pipe has no width, so ids stay whole there unless COLUMNS is set."""
    if arguments.output:
        return Terminal(_UNLIMITED, colour=False)
    return Terminal(shutil.get_terminal_size((_UNLIMITED, 0)).columns, _wants_colour())


def _wants_colour() -> bool:
    """By pytest's rules."""
    if os.environ.get("PY_COLORS") in ("0", "1"):
        return os.environ["PY_COLORS"] == "1"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")
