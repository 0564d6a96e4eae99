"""Noting what some folders hold, and undoing what a test then does to them."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pytest_pmu.copying import NEVER_COPIED, copy_file, remove

_FOLDER = "a folder"
_Entry = str | tuple[int, int, int]


class FolderSnapshot:
    def __init__(self, folders: Mapping[Path, Path | None]) -> None:
        """Each folder comes with its backup, if it has one. Links are not followed.

        The path of one with a backup has no links in it.
        """
        self._folders = folders
        self._entries = {folder: _entries_in(folder) for folder in folders}

    def is_current(self) -> bool:
        return all(_entries_in(folder) == entries for folder, entries in self._entries.items())

    def restore(self) -> bool:
        """False if something was changed or removed that no backup has."""
        return all(self._restore(folder, backup) for folder, backup in self._folders.items())

    def _restore(self, folder: Path, backup: Path | None) -> bool:
        if backup and folder.parent.resolve() != folder.parent:  # a test has put a link there
            return False
        then, now = self._entries[folder], _entries_in(folder)
        lost = [name for name, entry in then.items() if now.get(name) != entry]
        if lost and not (backup and all(_entry_of(f"{backup}{name}") == then[name] for name in lost)):
            return False
        for name in (*(name for name in now if name not in then), *lost):
            remove(Path(f"{folder}{name}"))
        for name in lost:
            source, place = f"{backup}{name}", f"{folder}{name}"
            if os.path.islink(source):
                os.symlink(os.readlink(source), place)
            elif os.path.isdir(source):
                os.mkdir(place)
            else:
                copy_file(source, place)
        return True


def _entries_in(folder: Path) -> dict[str, _Entry]:
    """By what follows the folder's path in theirs. Each folder comes before what it holds."""
    entries, waiting = {}, [""]
    while waiting:
        name = waiting.pop()
        if (entry := _entry_of(f"{folder}{name}")) is None:
            continue
        entries[name] = entry
        if entry == _FOLDER:
            with suppress(OSError):
                waiting += (
                    f"{name}/{each}" for each in os.listdir(f"{folder}{name}") if each not in NEVER_COPIED
                )
    return entries


def _entry_of(path: str) -> _Entry | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return _FOLDER
    if stat.S_ISLNK(status.st_mode):
        return f"a link to {os.readlink(path)}"
    return status.st_size, status.st_mtime_ns, status.st_mode & 0o777
