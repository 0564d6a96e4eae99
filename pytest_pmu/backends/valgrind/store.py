"""Dumps on disk. They are read outside valgrind, where parsing is eighty times faster."""

import fnmatch
import os
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from pytest_pmu.backends.valgrind.dump import Totals, read_totals
from pytest_pmu.errors import PmuError


class DumpStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()

    def take(self, folder: Path, pattern: str) -> Totals:
        """The sum of the matching dumps. They move here and are kept, in case a profile is wanted."""
        raw, adjusted, spawned, numbers = Counter[str](), Counter[str](), False, []
        for name in sorted(fnmatch.filter(os.listdir(folder), pattern)):
            path = folder / name
            if not path.stat().st_size:  # callgrind creates the file for its last dump at the start
                continue
            number = next(self._numbers)
            path.replace(self._path(number))
            totals = read_totals(self.text(number))
            raw.update(totals.raw)
            adjusted.update(totals.adjusted)
            spawned |= totals.spawned
            numbers.append(number)
        if not numbers:
            raise PmuError("callgrind wrote no dump. Check that the temporary folder has room.")
        # A Counter is slow to unpickle under valgrind.
        return Totals(defaultdict(int, raw), defaultdict(int, adjusted), spawned, tuple(numbers))

    def text(self, number: int) -> str:
        return self._path(number).read_text(encoding="utf-8", errors="replace")

    def clear(self) -> None:
        for path in self._folder.glob("kept.*"):
            path.unlink()

    def _path(self, number: int) -> Path:
        return self._folder / f"kept.{number}"
