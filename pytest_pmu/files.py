"""Finding the project's folder, and replacing a file so that it is always whole."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pytest_pmu.errors import PmuError

OUR_FOLDER = os.path.dirname(__file__) + os.sep
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", ".git", ".hg")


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
    finally:
        with suppress(OSError):
            draft.unlink()
