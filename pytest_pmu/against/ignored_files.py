"""What the revision gets of the files that git ignores: their data, but none of today's code."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pytest_pmu.against.copying import LINKED_FROM, files_below, is_compiled, is_real_folder, synchronize
from pytest_pmu.against.relocation import Relocation

_VERSION_FILES = ("_version.py", "version.py", "__version__.py")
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
_TOOL_FOLDER_MARKS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG")
_MOST_FILES = 2000


def share_ignored(
    today: Path, top: Path, ignored: Iterable[Path], relocation: Relocation, empty: Path
) -> list[Path]:
    """Add to the checkout at `top` what it lacks, and return the data that was added.

    A folder of code becomes a link to the folder `empty`.
    """
    data = []
    for path in sorted(ignored):
        source, target = today / path, top / path
        if os.path.lexists(target) or "__pycache__" in path.parts or not _leads_into(top, target.parent):
            continue
        if relocation.path(source) != os.fspath(target) and not source.is_symlink():  # the environment in use
            target.symlink_to(relocation.path(source))
            continue
        real = Path(os.path.realpath(source))
        is_tools = any(os.path.exists(real / mark) for mark in _TOOL_FOLDER_MARKS)
        files = [] if is_tools else [real / file for file in islice(files_below(real), _MOST_FILES)]
        is_code = is_tools or is_in_package(today, path) or any(map(_is_code, files))
        if path.name in _VERSION_FILES or not is_code:
            is_large = len(files) == _MOST_FILES or sum(f.lstat().st_size for f in files) >= LINKED_FROM
            synchronize(source, target, relocation, [source] if is_large else [])
            data += [] if path.name in _VERSION_FILES else [target]
        elif source.is_dir():
            target.symlink_to(empty)
    return data


def is_in_package(top: Path, path: Path) -> bool:
    """Data in a package may be generated, and decide what the code costs."""
    return any((top / folder / "__init__.py").exists() for folder in path.parents)


def _leads_into(top: Path, folder: Path) -> bool:
    return is_real_folder(folder) and folder.resolve().is_relative_to(top)


def _is_code(file: Path) -> bool:
    return file.suffix in _CODE_SUFFIXES or os.access(file, os.X_OK) or is_compiled(file)
