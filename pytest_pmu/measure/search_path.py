"""Finding a program by its bare name, at a cost that does not depend on PATH.

Python searches PATH at about 8,000 instructions a folder, so a baseline would hold only for the PATH that it
was recorded with. Here a fixed number of folders is probed, in a loop that runs in C, and Python is given the
answer. No answer is kept, since a test may create the program. If one proves wrong, Python searches as usual.
"""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, wraps
from itertools import repeat
from operator import add
from typing import Any

from pytest_pmu import unpatched

_PROBES = 64
_NO_FOLDER = b"/dev/null"


def steady_program_search() -> None:
    """Call it once, in a process that exists only to measure, before the tests are imported."""
    replaceable: Any = subprocess.Popen
    replaceable.__init__ = _steady_popen(replaceable.__init__)
    vars(shutil)["which"] = _steady_which(shutil.which)
    vars(os)["_execvpe"] = _steady_exec(vars(os)["_execvpe"])  # behind os.exec*p and os.spawn*p


def _steady_popen(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def steady(self: object, args: Any, *positional: Any, **options: Any) -> None:
        __tracebackhide__ = True
        if not (positional or options.get("shell")):
            name = options.get("executable") or _first_word(args)
            if program := _first_of(_places(name, options.get("env"))):
                with suppress(OSError):
                    return start(self, args, **{**options, "executable": program})
        return start(self, args, *positional, **options)

    return steady


def _steady_exec(execute: Callable[..., None]) -> Callable[..., None]:
    @wraps(execute)
    def steady(file: Any, args: Any, env: Any = None) -> None:
        if program := _first_of(_places(file, env)):
            with suppress(OSError):
                execute(program, args, env)
        execute(file, args, env)

    return steady


def _steady_which(which: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(which)
    def steady(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
        if path is None and isinstance(cmd, str) and (places := _places(cmd)):
            program = _first_of(places, mode)
            if program is None:
                return None
            if found := which(os.fsdecode(program), mode):
                return found
        return which(cmd, mode, path)

    return steady


def _first_word(args: Any) -> Any:
    if isinstance(args, list | tuple) and args:
        return args[0]
    return args


def _places(name: Any, env: Mapping[Any, Any] | None = None) -> Sequence[bytes]:
    """The files that a search for this program would try. Empty if it is best left to Python."""
    seen = vars(shutil)["os"]
    if seen.access is not unpatched.os.access or seen.environ is not unpatched.os.environ:
        return ()  # the test fakes the files or the environment
    if not isinstance(name, str | bytes | os.PathLike):
        return ()
    if env is None:  # decoding the variable would cost by its length
        return _places_on(os.environb.get(b"PATH", b""), os.fsencode(name))
    return _places_on(os.fsencode(env.get("PATH", "")), os.fsencode(name))


@lru_cache
def _places_on(path: bytes, name: bytes) -> Sequence[bytes]:
    if b"/" in name or b"\0" in name:
        return ()
    folders = path.split(b":")
    folders += [_NO_FOLDER] * (-len(folders) % _PROBES)
    if not all(map(bytes.startswith, folders, repeat(b"/"))):
        return ()  # what a relative folder means depends on where the program starts
    return list(map(add, map(bytes.rstrip, folders, repeat(b"/")), repeat(b"/" + name)))


def _first_of(places: Sequence[bytes], mode: int = os.X_OK) -> bytes | None:
    """All are probed, so that it does not matter how early the program is found."""
    first = bytes(map(os.access, places, repeat(mode))).find(True)
    if first < 0:
        return None
    return places[first]
