"""What the revision gets of the files that git ignores: their data, but none of today's code."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.against.copier import LARGE_COUNT, LARGE_SIZE, Copier
from pytest_pmu.against.listing import ENVIRONMENT_MARKS
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.copying import files_below, is_compiled, is_real_folder

VERSION_FILES = ("_version.py", "version.py", "__version__.py")
_CODE_SUFFIXES = frozenset(
    [
        ".py",
        ".pyc",
        ".pyz",
        ".whl",
        ".egg",
        ".c",
        ".cpp",
        ".h",
        ".js",
        ".mjs",
        ".wasm",
        ".jar",
        ".class",
        ".lua",
        ".rb",
    ]
)
_TOOL_FOLDER_MARKS = (*ENVIRONMENT_MARKS, "CMakeCache.txt", "CACHEDIR.TAG")


class Ignored(NamedTuple):
    """The paths that git ignores, relative to the top of the working tree. A folder stands for all in it."""

    data: list[Path]
    code: list[Path]
    large: set[Path]
    """The folders of data that are too large to copy on each run."""


def sort_ignored(today: Path, ignored: Iterable[Path]) -> Ignored:
    found = Ignored([], [], set())
    for path in sorted(each for each in ignored if "__pycache__" not in each.parts):
        real = Path(os.path.realpath(today / path))
        if any(os.path.exists(real / mark) for mark in _TOOL_FOLDER_MARKS) or is_in_package(today, path):
            found.code.append(path)
            continue
        files = [real / file for file in islice(files_below(real), LARGE_COUNT)]
        if any(map(_is_code, files)):
            found.code.append(path)
            continue
        found.data.append(path)
        if real.is_dir() and (
            len(files) == LARGE_COUNT or sum(f.lstat().st_size for f in files) >= LARGE_SIZE
        ):
            found.large.add(path)
    return found


def share_ignored(
    today: Path, top: Path, ignored: Ignored, copier: Copier, relocation: Relocation, empty: Path
) -> None:
    """Add to the checkout at `top` what it lacks.

    A folder of code becomes a link to the folder `empty`.
    """

    def is_lacking(path: Path) -> bool:
        return not os.path.lexists(top / path) and _leads_into(top, (top / path).parent)

    for path in filter(is_lacking, ignored.data):
        copier.synchronize(today / path, top / path, [today / path] if path in ignored.large else [])
    for path in filter(is_lacking, ignored.code):
        source, target = today / path, top / path
        if relocation.path(source) != os.fspath(target) and not source.is_symlink():  # the environment in use
            target.symlink_to(relocation.path(source))
        elif path.name in VERSION_FILES:
            copier.synchronize(source, target)
        elif source.is_dir():
            target.symlink_to(empty)


def is_in_package(top: Path, path: Path) -> bool:
    """Data in a package may be generated, and decide what the code costs."""
    return any((top / folder / "__init__.py").exists() for folder in path.parents)


def _leads_into(top: Path, folder: Path) -> bool:
    return is_real_folder(folder) and folder.resolve().is_relative_to(top)


def _is_code(file: Path) -> bool:
    return file.suffix in _CODE_SUFFIXES or (file.is_file() and os.access(file, os.X_OK)) or is_compiled(file)
