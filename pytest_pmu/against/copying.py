"""Making files in the checkout equal to those of the working tree."""

import filecmp
import os
import py_compile
import shutil
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from glob import escape
from importlib.util import cache_from_source
from pathlib import Path

from pytest_pmu.against.relocation import Relocation

LINKED_FROM = 64 * 1024 * 1024  # bytes
_NEVER_COPIED = frozenset({"__pycache__", ".git"})
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<ar", b"\xca\xfe\xba\xbe")


def files_below(top: Path, path: Path = Path(), marks: Collection[str] = ()) -> Iterator[Path]:
    """The files and links at or below `path`, relative to `top`. Skips folders that hold one of `marks`."""
    place = top / path
    if place.is_symlink() or place.is_file():
        yield path
    elif place.is_dir() and place.name not in _NEVER_COPIED:
        names = _names(place)
        for name in sorted(names) if names.isdisjoint(marks) else ():
            yield from files_below(top, path / name, marks)


def differs(file: Path, other: Path) -> bool:
    return not (other.is_file() and file.is_file() and filecmp.cmp(file, other, shallow=False))


def is_compiled(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(4) in _COMPILED
    return False


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    """Remove a file with its bytecode, a link or a folder, if it is there."""
    if is_real_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
        if path.suffix == ".py":
            for cached in Path(cache_from_source(path)).parent.glob(f"{escape(path.stem)}.*.pyc"):
                cached.unlink()


def synchronize(source: Path, target: Path, relocation: Relocation, linked: Collection[Path] = ()) -> None:
    """Make `target` what `source` is, absent included, and leave untouched what is equal already.

    A folder at or below one of `linked` becomes a link, unless `target` has it as a folder already.
    """
    if source.is_symlink():
        pointed_at = os.path.normpath(source.parent / source.readlink())
        moved = relocation.path(pointed_at)
        holds_there = os.path.normpath(target.parent / source.readlink()) == moved
        _link(target, source.readlink() if holds_there else Path(moved))
    elif source.is_dir():
        if not is_real_folder(target):
            if any(each in linked for each in (source, *source.parents)):
                moved = relocation.path(source)  # a virtual environment has a copy of its own
                _link(target, source if moved == os.fspath(target) else Path(moved))
                return
            remove(target)
            target.mkdir(parents=True)
        for name in sorted((_names(source) | _names(target)) - _NEVER_COPIED):
            synchronize(source / name, target / name, relocation, linked)
    elif not source.is_file() or not os.access(source, os.R_OK):
        remove(target)
    elif target.is_symlink() or differs(source, target) or _is_program(source) != _is_program(target):
        _copy(source, target)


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


def remove_bytecode(folder: Path, *, newer_than: int = -1) -> None:
    """`newer_than` is a file's time in nanoseconds."""
    for parent, _, names in os.walk(folder):
        if os.path.basename(parent) == "__pycache__":
            for cached in (Path(parent, name) for name in names):
                if cached.lstat().st_mtime_ns > newer_than:
                    cached.unlink()
            with suppress(OSError):
                os.rmdir(parent)


def _copy(source: Path, target: Path) -> None:
    if source.stat().st_size >= LINKED_FROM:
        _link(target, source)
        return
    had_bytecode = target.suffix == ".py" and os.path.exists(cache_from_source(target))
    remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)
    if had_bytecode:  # or only one side would pay for compiling it
        with suppress(py_compile.PyCompileError), warnings.catch_warnings(action="ignore"):
            mode = py_compile.PycInvalidationMode.TIMESTAMP
            py_compile.compile(os.fspath(target), doraise=True, invalidation_mode=mode)


def _link(target: Path, destination: Path) -> None:
    if not (target.is_symlink() and target.readlink() == destination):
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(destination)


def _is_program(file: Path) -> bool:
    return os.access(file, os.X_OK)


def _names(folder: Path) -> set[str]:
    """Empty for a folder that may not be read, such as a container's volume."""
    with suppress(PermissionError):
        return set(os.listdir(folder))
    return set()
