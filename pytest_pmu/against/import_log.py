"""The files that each pytest process imported, written at its end and read by the process that compares."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

FOLDER_VARIABLE = "PYTEST_PMU_IMPORT_LOG"

Imports = set[tuple[str, Path]]
"""Names of modules and shared libraries, each with its file's real path."""


def write(folder: str) -> None:
    files = {}
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType):
            # Any ordinary access would make a lazy module load itself.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                files[name] = file if os.path.isabs(file) else os.path.abspath(file)
    modules = set(map(os.path.basename, files.values()))
    files |= {name: file for file in _mapped_libraries() if (name := os.path.basename(file)) not in modules}
    with suppress(FileNotFoundError):  # a process that has outlived the run
        draft = Path(folder, f"{os.getpid()}.draft")
        draft.write_text(json.dumps(files), encoding="utf-8")
        draft.replace(draft.with_suffix(".json"))


def is_native(file: str | Path) -> bool:
    return os.fspath(file).endswith((".so", ".dylib")) or ".so." in os.path.basename(file)


def _mapped_libraries() -> set[str]:
    """The shared libraries that ctypes, cffi or an extension module loaded."""
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return set()
    return {line[line.index("/") :] for line in lines if "/" in line and is_native(line)}


def read(folder: Path, original: Callable[[Path], Path]) -> Imports:
    """`original` gives the user's path for that of a plain copy."""
    files = {pair for each in folder.glob("*.json") for pair in json.loads(each.read_bytes()).items()}
    return {(name, original(Path(os.path.realpath(file)))) for name, file in files}
