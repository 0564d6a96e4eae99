"""What the count of a first run depends on beside the code: all that its process did before."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from zlib import crc32


class Predecessors:
    """An earlier test may fill a cache or import a module that a later one would otherwise pay for."""

    def __init__(self, test_files: Iterable[str] = ()) -> None:
        self._checksum = _added(0, sorted(test_files))
        self._modules, self._began = 0, 0.0
        self._by_test: dict[str, str] = {}

    def add(self, test: str) -> None:
        self._checksum = _added(self._checksum, [test])

    def begin(self) -> None:
        # Files are stamped by a clock that is up to a tick behind.
        self._modules, self._began = len(sys.modules), time.time() - 0.02

    def end(self, test: str, *, imported: bool) -> str:
        """The checksum for the test that has just run. If a region imported, compiling is part of it."""
        if test not in self._by_test:  # a rerun must not excuse itself, or the tests that follow
            self._by_test[test] = f"{_added(self._checksum, self._compiled() if imported else ()):08x}"
            self.add(test)
        return self._by_test[test]

    def _compiled(self) -> list[str]:
        """The modules that the test imported and that had no cached bytecode."""
        names = []
        for name, module in islice(list(sys.modules.items()), self._modules, None):
            with suppress(AttributeError):
                cached = object.__getattribute__(module, "__spec__").cached  # a lazy module must stay so
                if cached and not (os.path.exists(cached) and os.stat(cached).st_mtime < self._began):
                    names.append(name)
        return sorted(names)


def _added(checksum: int, names: Iterable[str]) -> int:
    return crc32("".join(f"{name}\n" for name in names).encode(errors="backslashreplace"), checksum)
