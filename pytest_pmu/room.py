"""Telling that a failure came from a temporary folder without room."""

import errno
from pathlib import Path
from tempfile import gettempdir

from pytest_pmu.redaction import redacted
from pytest_pmu.unpatched import os, tempfile

NO_ROOM = "There is no room in the temporary folder. Free some, or set TMPDIR to a folder that has more."
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 20


def lack_of_room(folder: Path | None = None) -> str:
    """`NO_ROOM`, or nothing if there is room. Ask before removing anything from the folder.

    A program that could not write says so in words of its own, or not at all, so this tries to write.
    """
    try:
        with tempfile.TemporaryFile(dir=os.fspath(folder or gettempdir())) as file:
            file.write(os.urandom(_PROBE_BYTES))  # zeros may take no room
    except OSError as error:
        return NO_ROOM if error.errno in _FULL else ""
    return ""


def explained(error: Exception) -> str:
    """The text of an error that came of work in the temporary folder, with the remedy if that is full."""
    text = str(error)
    if NO_ROOM in text:
        return text
    if any(os.strerror(number) in text for number in _FULL) or lack_of_room():
        return f"{NO_ROOM}\n{redacted(text)[:300]}"  # a failed copy lists every file
    return text
