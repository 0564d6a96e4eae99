"""The folder of numbered sessions, `.pmu/` by default."""

import os
import re
from contextlib import suppress
from pathlib import Path

from pytest_pmu.errors import SessionError

_SESSION = re.compile(r"(\d{4,18})\.pmu", re.ASCII)
_CLAIM = re.compile(r"\.(\d{4,18})\.taken", re.ASCII)
_IGNORE_ALL = b"# Created by pytest-pmu.\n*\n"


def new_session_path(folder: Path) -> Path:
    """A name that no other run has or will be given. The file itself is not created."""
    try:
        make_folder(folder)
        return folder / f"{_claim_number(folder):04}.pmu"
    except OSError as error:
        raise SessionError(
            f"cannot keep sessions in {folder}: {error.strerror or error}. "
            "Set pmu_storage to a folder that you may write to and that has room."
        ) from error


def newest_passed(folder: Path) -> Path:
    """The default baseline. A damaged file is an error, not a reason to take an older one in silence."""
    from pytest_pmu.sessions.reader import read_header  # a run that only writes needs no reader

    try:
        stored = _numbered(folder, _SESSION)
    except OSError:
        stored = {}
    for number in sorted(stored, reverse=True):
        header = read_header(stored[number])
        if header.passed and not header.partial:
            return stored[number]
    problem = (
        "every session in {} is of a run that failed or left out tests" if stored else "{} holds no session"
    )
    raise SessionError(
        f"there is no baseline: {problem.format(folder)}. "
        "Record one with `pytest --pmu-record`, or name one with --pmu-compare=FILE."
    )


def is_stored(path: Path) -> bool:
    """Whether the file is named like a numbered session, such as 0007.pmu."""
    return bool(_SESSION.fullmatch(path.name))


def make_folder(folder: Path) -> None:
    """Git ignores a new folder. One that is already there may be one that the user commits."""
    ignore = folder / ".gitignore"
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        # A full disk may have left it empty. Under another name, it may be the user's own placeholder.
        if folder.name == ".pmu" and ignore.is_file() and not ignore.stat().st_size:
            ignore.write_bytes(_IGNORE_ALL)
        return
    try:
        ignore.write_bytes(_IGNORE_ALL)
    except BaseException:
        with suppress(OSError):  # so that the next run starts afresh
            ignore.unlink(missing_ok=True)
            folder.rmdir()
        raise


def _claim_number(folder: Path) -> int:
    """A hidden file holds the highest number given out. Creating it is exclusive on every file system."""
    while True:
        number = max([0, *_numbered(folder, _SESSION), *_numbered(folder, _CLAIM)]) + 1
        try:
            (folder / f".{number:04}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        claims = _numbered(folder, _CLAIM)
        # A higher claim's owner may have cleared away an earlier claim to this same number.
        if max(claims, default=0) == number:
            for earlier in claims.keys() - {number}:
                with suppress(OSError):
                    claims[earlier].unlink()
            return number


def _numbered(folder: Path, pattern: re.Pattern[str]) -> dict[int, Path]:
    return {int(match[1]): folder / name for name in os.listdir(folder) if (match := pattern.fullmatch(name))}
