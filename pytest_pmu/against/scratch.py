"""The private folder in which both sides are measured, in turn and at the same paths."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against.copy_store import lasting_store
from pytest_pmu.errors import PmuError
from pytest_pmu.programs import running
from pytest_pmu.room import NO_ROOM, lack_of_room

_PREFIX = "pmu-"  # short, as the path of a socket in a test's temporary folder may have only 107 bytes
_LOCK = "pytest-pmu-against.lock"
_ASIDE = "aside"
_LOG_LINES = 25
_TICK, _GRACE = 5, 2  # seconds: between signs of life, and for a command to tidy up after Ctrl-C
# Its input closes when pytest ends. Without a line, pytest was killed, and its children may take a moment.
_REMOVE_AFTER_PARENT = (
    'trap "" HUP INT TERM; read -r _ || sleep 1; rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }'
)


class Scratch:
    def __init__(self, project: Path) -> None:
        _remove_abandoned()
        self.path = _new_folder(project).resolve()
        self._side = "none"
        self.lasting_copies = lasting_store()
        self._lock = (self.path / "unlocked").open("w")
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            (self.path / "unlocked").rename(self.path / _LOCK)
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE_AFTER_PARENT, "sh", self.path],
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            pass_fds=[self._lock.fileno()],  # no later run may take the name before it has finished
        )

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def switch_to(self, side: str) -> None:
        """Put the files of the side that is here aside, and those of this one in their place."""
        if side == self._side:
            return
        aside = self.folder(f"{_ASIDE}/{self._side}")
        for name in {*os.listdir(self.path)} - {_ASIDE, _LOCK, "unlocked"}:
            (self.path / name).rename(aside / name)
        for entry in self.folder(f"{_ASIDE}/{side}").iterdir():
            entry.rename(self.path / entry.name)
        self._side = side

    def run(
        self, command: str, folder: Path, environment: Mapping[str, str], tick: Callable[[], None]
    ) -> tuple[int, str]:
        """A shell command's exit status and the end of its output. Nothing that it starts outlives it."""
        argv, log = ["/bin/sh", "-c", command], self.path / "output"
        folder.mkdir(parents=True, exist_ok=True)
        variables = {**environment, "PWD": os.fspath(folder), "TMPDIR": os.fspath(self.folder("private"))}
        with (
            log.open("wb") as output,
            running(argv, grace=_GRACE, cwd=folder, env=variables, stdout=output, stderr=output) as process,
        ):
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK)
                tick()
        said = log.read_text(encoding="utf-8", errors="replace")
        if NO_ROOM in " ".join(said.split()) or lack_of_room(self.path):
            raise PmuError(NO_ROOM)
        return process.returncode, "\n".join(said.rstrip().splitlines()[-_LOG_LINES:])

    def close(self) -> None:
        self._remover.communicate(b"\n")
        self._lock.close()
        if self.lasting_copies:
            self.lasting_copies.close()


def _new_folder(project: Path) -> Path:
    """A project gets the same path each time if it is free, since a path can move a count."""
    checksum = zlib.crc32(os.fsencode(f"{os.getuid()} {project}"))
    folder = Path(tempfile.gettempdir(), f"{_PREFIX}{checksum:08x}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix=_PREFIX))
    return folder


def _remove_abandoned() -> None:
    """Remove the folders of runs that were killed with all their processes. A living run holds its lock."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
