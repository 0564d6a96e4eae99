"""Makes frames whose paths are the same in every checkout, and marks those of the project's own code."""

import sys
from functools import lru_cache
from pathlib import Path

from pytest_pmu.stacks import Frame, Stack
from pytest_pmu.unpatched import os

EVALUATORS = ("_PyEval_EvalFrameDefault", "_TAIL_CALL_")
"""How the names of the functions that run bytecodes begin. A tail-calling interpreter has one for each."""
_INSTALL_FOLDERS = ("site-packages", "dist-packages")


def python_frame(qualname: str, filename: str, line: int, root: Path | None) -> Frame:
    file, own = _python_file(filename, root)
    return Frame(qualname, "", file, line, own)


def native_frame(function: str, object_path: str, file: str, line: int, root: Path | None) -> Frame:
    """A native function's frame. It is the project's own if either its binary or its source is."""
    frame = _native_frame(function, object_path, file, line, root)
    if not (root and frame.own and file and function.startswith("__pyx_")):
        return frame
    from pytest_pmu.symbols.cython_sources import source_of

    generated = root / (_in_project(file, root) or _in_other_copy(file, root) or file)
    if place := source_of(function, generated, line):
        return _native_frame(function, object_path, *place, root)._replace(own=True)
    return frame


@lru_cache(maxsize=16384)
def _native_frame(function: str, object_path: str, file: str, line: int, root: Path | None) -> Frame:
    source = _in_project(file, root) or _in_other_copy(file, root)
    own = source is not None or _in_project(object_path, root) is not None
    if source is None:
        # Any other absolute path names a build folder, which is often a new one for each build.
        source = os.path.basename(file) if os.path.isabs(file) else file and os.path.normpath(file)
    return Frame(function, os.path.basename(object_path), source, line, own)


def with_python_name(frame: Frame) -> Frame:
    """For a function that Cython generated."""
    if not frame.function.startswith("__pyx_"):
        return frame
    from pytest_pmu.symbols.cython import python_name

    return frame._replace(function=python_name(frame.function, frame.object))


def is_interpreter(object_name: str) -> bool:
    return object_name.startswith(("python", "libpython"))


def working_frame(stack: Stack) -> Frame | None:
    """The innermost frame, except that time in the interpreter goes to the Python function it runs."""
    for frame in reversed(stack):
        if frame.own or not is_interpreter(frame.object):
            return stack[-1] if frame.object else frame
    return stack[-1] if stack else None


def answering_frame(stack: Stack) -> Frame | None:
    """The innermost frame of the project's own code, or `working_frame` if there is none."""
    return next((frame for frame in reversed(stack) if frame.own), None) or working_frame(stack)


@lru_cache(maxsize=4096)
def _python_file(filename: str, root: Path | None) -> tuple[str, bool]:
    if not filename or filename.startswith("<"):
        return filename, False
    path = os.path.abspath(filename)
    if (own := _in_project(path, root)) is not None:
        return own, True
    if (installed := _installed(path)) is not None:
        return installed, False
    import_roots = (os.path.dirname(os.__file__), *filter(os.path.isabs, map(str, sys.path)))
    relative = (below for folder in import_roots if (below := _below(path, folder)))
    return min(relative, key=len, default=path), False


@lru_cache(maxsize=4096)
def _in_project(path: str, root: Path | None) -> str | None:
    if root is None or not os.path.isabs(path):
        return None
    for resolve in (os.path.abspath, os.path.realpath):
        file, folder = resolve(path), resolve(str(root))
        relative = _below(file, folder)
        if relative is None:
            continue
        # Only an interpreter inside the project is left out: a project may well lie under /usr.
        prefixes = (resolve(prefix) for prefix in (sys.prefix, sys.base_prefix))
        if any(_below(prefix, folder) and _below(file, prefix) for prefix in prefixes):
            return None
        return relative if _installed(relative) is None else None
    return None


def _in_other_copy(path: str, root: Path | None) -> str | None:
    """A binary may have been built in another copy of the project's folder, as under --pmu-against."""
    parts = Path(path).parts
    tails = ("/".join(parts[at + 1 :]) for at, part in enumerate(parts) if root and part == root.name)
    return next((tail for tail in tails if root and not _installed(tail) and (root / tail).is_file()), None)


def _installed(path: str) -> str | None:
    parts = path.replace(os.sep, "/").split("/")
    for index in range(len(parts) - 2, -1, -1):
        if parts[index] in _INSTALL_FOLDERS:
            return "/".join(parts[index + 1 :])
    return None


def _below(path: str, folder: str) -> str | None:
    prefix = folder.rstrip(os.sep) + os.sep
    return path[len(prefix) :].replace(os.sep, "/") if path.startswith(prefix) else None
