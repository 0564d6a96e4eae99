"""Finding the project's folder, replacing a file so that it is always whole, and locking one."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pytest_pmu.errors import PmuError

OUR_FOLDER = os.path.dirname(__file__) + os.sep
_INSTALLED = os.path.join("-packages", "pytest_pmu", "")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", ".git", ".hg")


def is_our_file(path: str) -> bool:
    """Also in a copy of the environment, and in bytecode that was compiled in one."""
    return path.startswith(OUR_FOLDER) or _INSTALLED in path


def project_folder(start: Path) -> Path | None:
    """The nearest folder at or above `start` that looks like a project's root."""
    folders = (start, *start.parents)
    return next((f for f in folders if any((f / name).exists() for name in _PROJECT_FILES)), None)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has finished and the data is on disk."""
    if path.exists() and not path.is_file() and not path.is_dir():  # a pipe or device cannot be renamed over
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with _temporary(draft):
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
    except OSError as error:
        raise PmuError(
            f"cannot write {path}: {error.strerror or error}. Nothing was replaced. "
            "Name a file in a folder that you may write to and that has room."
        ) from error


@contextmanager
def _temporary(path: Path) -> Iterator[None]:
    """Remove the file when the block ends, or when SIGTERM or SIGHUP ends the process within it."""

    def remove() -> None:
        with suppress(OSError):
            path.unlink()

    def terminate(number: int, _frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process outlives the signal

    with ExitStack() as stack:
        for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
            if number and signal.getsignal(number) == signal.SIG_DFL:
                with suppress(ValueError):  # only the main thread may set a handler
                    stack.callback(signal.signal, number, signal.signal(number, terminate))
        stack.callback(remove)
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other block holds this file, so that reading and replacing it loses nobody's change.

    Nothing is locked if the file does not exist, or on a system without `flock`. Blocks must not nest.
    """
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            while path.is_file():
                # NFS locks only a file that is open for writing.
                file = stack.enter_context(path.open("r+b" if os.access(path, os.W_OK) else "rb"))
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    break
                stack.close()  # the previous holder has replaced the file
        yield


def check_writable(path: Path) -> None:
    """Before the work whose result is to go there."""
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if (path.is_file() or not path.exists()) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PmuError(f"cannot write {path}: {folder} is not a folder that you may write to.")
