"""The private folder that holds the other revision, and the programs that run in it."""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PREFIX = "pmu-"  # short, so that `as_long_as` can match most paths
_LOCK = "pytest-pmu-against.lock"
_LONGEST_NAME = 200
_LOG_LINES = 25
# The pipe on standard input closes when pytest ends, however it ends. The whole group then goes with it.
_KILL_WITH_PARENT = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&-'


class Scratch:
    def __init__(self) -> None:
        _remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = (self.path / "unlocked").open("w")
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            (self.path / "unlocked").rename(self.path / _LOCK)

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def as_long_as(self, original: Path, name: str) -> Path:
        """A place whose path has the same length, if it can: each character adds to the cost of an import."""
        room = len(os.fspath(original)) - len(os.fspath(self.path)) - 1
        return self.path / name.ljust(min(room, _LONGEST_NAME), "_")

    def run(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        poll: Callable[[], None],
        interval: float = 0.1,
    ) -> tuple[int, str]:
        """A program's exit status and the end of its output. Nothing that it starts outlives it."""
        log = self.path / "output"
        folder.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _KILL_WITH_PARENT, "sh", *argv],
                cwd=folder,
                env={**environment, "PWD": os.fspath(folder)},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        with process:
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(interval)
                    poll()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)  # so that its fixtures are torn down
                with suppress(subprocess.TimeoutExpired):
                    process.wait(30)
                raise
        lines = log.read_text(encoding="utf-8", errors="replace").rstrip().splitlines()
        return process.returncode, "\n".join(lines[-_LOG_LINES:])

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.close()


def _remove_abandoned() -> None:
    """Remove the folders of runs that were killed. A living run holds its lock."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
