"""Inside a worker: which parts of a change its tests reach.

A changed module is loaded with a probe at the start of each changed function, and without reading its file.
So a changed file's access time shows any other use of it, by any process and in any language.
"""

import builtins
import marshal
import mmap
import pickle
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import FrameType
from typing import Any, NamedTuple

from pytest_pmu.unpatched import open, os

COUNTS = "__pmu_probes__"  # the built-in name of the list in which each probe adds to its own count
UNREAD = 1_600_000_000 * 10**9
"""An access time in 2020, in nanoseconds. With 0, `os.stat` would have less arithmetic to do on one side."""


class Watch(NamedTuple):
    """What a worker watches. Each probe has a number, from 0 up to `probes`."""

    probes: int
    modules: Mapping[str, tuple[int, bytes]]
    """By the real path: the probe that counts its imports, and its marshalled code with the other probes."""
    files: Mapping[str, int]
    """The probe that counts how often each file or folder was found to have been read."""


class Probes:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._hits: Counter[int] = Counter()
        # Shared, so that a process which a test forks counts too.
        self._counts = memoryview(mmap.mmap(-1, 8 * max(watch.probes, 1))).cast("q")
        vars(builtins)[COUNTS] = self._counts
        from_file = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> Any:
            found = watch.modules.get(os.path.realpath(loader.path))
            if found is None or type(loader) is not SourceFileLoader:  # a subclass may change the source
                return from_file(loader, name)
            self._counts[found[0]] += 1
            return marshal.loads(found[1])

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        sys.addaudithook(self._audit)
        self._watch_stat()
        self.forget_listings()

    def _watch_stat(self) -> None:
        """Asking for a data file's size, or whether it exists, leaves no access time."""
        files = (path for path in self._watch.files if os.path.isfile(path) and not path.endswith(".py"))
        numbers = {_identity(os.stat(path)): self._watch.files[path] for path in files}
        if not numbers:
            return

        def stat(*arguments: Any, **options: Any) -> Any:
            status = os.stat(*arguments, **options)
            number = numbers.get(_identity(status))
            if number is not None and _caller() not in ("_pytest", "pytest_pmu"):
                self._counts[number] += 1
            return status

        stat.__module__, stat.__qualname__ = "os", "stat"  # for pickle
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            functions.add(stat)
        vars(sys.modules["os"])["stat"] = stat

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Taking a function's bytecode, as `dis` or a compiler does, counts as reading its file."""
        if event == "object.__getattr__" and arguments[1] == "__code__":
            number = self._watch.files.get(arguments[0].__globals__.get("__file__"))
            taker = _package_of(sys._getframe(1))
            # The rest of the standard library takes only its signature or place.
            if number is not None and (taker == "dis" or taker not in sys.stdlib_module_names):
                self._counts[number] += 1

    def forget_listings(self) -> None:
        """Call it before each step. Between them, pytest's own process lists the checkout's folders."""
        for folder in filter(os.path.isdir, self._watch.files):
            _was_read(folder)

    def hits(self, *, of_files: bool = True) -> Counter[int]:
        """Of this process and those that it was forked from. Call it after each step, before any fork."""
        for number, count in enumerate(self._counts.tolist()):
            if count:
                self._hits[number] += count
                self._counts[number] = 0
        for path, number in self._watch.files.items() if of_files else ():
            self._hits[number] += sum(map(_was_read, (path, *_bytecode_of(path))))
        return +self._hits


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _caller() -> str:
    """The package that has called the calling function, by itself or through the standard library."""
    frame = sys._getframe(2)
    while frame.f_back and _package_of(frame) in sys.stdlib_module_names:
        frame = frame.f_back
    return _package_of(frame)


def _was_read(path: str) -> bool:
    """Since the last call."""
    with suppress(OSError):  # a test has removed it
        status = os.stat(path)
        if status.st_atime_ns == UNREAD:
            return False
        os.utime(path, ns=(UNREAD, status.st_mtime_ns))
    return True


def _bytecode_of(path: str) -> list[str]:
    """Another process reads that in the place of a module's source."""
    if not path.endswith(".py"):
        return []
    folder, name = os.path.split(cache_from_source(path))
    stem = name.partition(".")[0]
    with suppress(OSError):
        return [os.path.join(folder, each) for each in os.listdir(folder) if each.partition(".")[0] == stem]
    return []


active: Probes | None = None


def start(file: str) -> None:
    """Before pytest is imported, which may import the project. The file holds a pickled `Watch`."""
    global active
    with open(file, "rb") as stream:
        active = Probes(pickle.load(stream))
