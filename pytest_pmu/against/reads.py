"""Which of the revision's files the tests read. An access time shows it, for a process in any language."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from pytest_pmu.workers.probes import UNREAD


def shows_reads(folder: Path) -> bool:
    """Whether its file system keeps access times."""
    file = folder / "read"
    file.write_bytes(b".")
    forget_reads([file])
    file.read_bytes()
    return any(files_read([file], ()))


def forget_reads(files: Iterable[Path]) -> None:
    for file in (each for source in files for each in _with_bytecode(source)):
        with suppress(FileNotFoundError):
            os.utime(file, ns=(UNREAD, file.lstat().st_mtime_ns), follow_symlinks=False)


def files_read(files: Iterable[Path], imported: Collection[Path]) -> Iterator[Path]:
    """Since `forget_reads`."""
    # A link is not the revision's, and tools read hidden files unasked.
    for file in (file for file in files if file.is_file() and not (file.is_symlink() or file.name[0] == ".")):
        if file in imported or any(each.stat().st_atime_ns != UNREAD for each in _with_bytecode(file)):
            yield file


def _with_bytecode(file: Path) -> list[Path]:
    """Python does not read a module's source if it has been compiled."""
    is_compiled = file.suffix == ".py" and os.path.exists(cache_from_source(file))
    return [file, Path(cache_from_source(file))] if is_compiled else [file]
