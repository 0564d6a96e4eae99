"""Listing, comparing, copying and removing single files and folders."""

import filecmp
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from glob import escape
from importlib.util import cache_from_source
from pathlib import Path

NEVER_COPIED = frozenset({"__pycache__", ".git"})
_FICLONE = 0x40049409  # Linux's request to share a file's blocks until one of the two is written
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<ar", b"\xca\xfe\xba\xbe")


def files_below(
    top: Path, path: Path = Path(), marks: Collection[str] = (), whole: Collection[Path] = ()
) -> Iterator[Path]:
    """The files and links at or below `path`, relative to `top`.

    It skips folders that hold one of `marks`, and gives those in `whole` as if they were files.
    """
    place = top / path
    if place.is_symlink() or place.is_file() or path in whole:
        yield path
    elif place.is_dir() and place.name not in NEVER_COPIED:
        names = names_in(place)
        for name in sorted(names) if names.isdisjoint(marks) else ():
            yield from files_below(top, path / name, marks, whole)


def differs(file: Path, other: Path) -> bool:
    return not (other.is_file() and file.is_file() and filecmp.cmp(file, other, shallow=False))


def is_compiled(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(4) in _COMPILED
    return False


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path, *, with_bytecode: bool = True) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if is_real_folder(path):
        try:
            shutil.rmtree(path)
        except PermissionError:  # a test has taken permissions away
            _make_writable(path)
            shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
        if with_bytecode and path.suffix == ".py":
            _remove_bytecode_of(path)


def _remove_bytecode_of(source: Path) -> None:
    folder = Path(cache_from_source(source)).parent
    if is_real_folder(folder):
        for cached in folder.glob(f"{escape(source.stem)}.*.pyc"):
            cached.unlink()


def _make_writable(folder: Path) -> None:
    folder.chmod(0o700)
    for inner in filter(is_real_folder, folder.iterdir()):
        _make_writable(inner)


def copy_file(source: str | Path, target: str | Path) -> None:
    """With its mode and times, to a `target` that does not exist. It takes no room if the disk can clone."""
    with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
        status, is_cloned = os.fstat(original.fileno()), False
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.ioctl(copy, _FICLONE, original.fileno())
                is_cloned = True
    if not is_cloned:
        shutil.copyfile(source, target)
    os.chmod(target, status.st_mode & 0o777)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def complete(target: Path, built: Path) -> None:
    """Copy to `target` the files of `built` that it lacks."""
    if built.name == "__pycache__" or target.is_symlink():
        return
    if built.is_dir():
        for entry in built.iterdir():
            complete(target / entry.name, entry)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(built, target)


def remove_bytecode(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):
        if "__pycache__" in folders:
            folders.remove("__pycache__")
            remove(Path(parent, "__pycache__"))


def put_in_order(folder: Path, spare: Path) -> None:
    """Some file systems, such as tmpfs, list a folder's entries by when each was put there."""
    for parent, folders, files in os.walk(folder):
        for name in sorted((*folders, *files)):
            with suppress(PermissionError):  # a build has made a folder read-only
                os.rename(f"{parent}/{name}", spare)
                os.rename(spare, f"{parent}/{name}")


def link(target: Path, destination: Path) -> None:
    if not (target.is_symlink() and target.readlink() == destination):
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(destination)


def names_in(folder: Path) -> set[str]:
    """Empty for a folder that may not be read, such as a container's volume."""
    with suppress(PermissionError):
        return set(os.listdir(folder))
    return set()
