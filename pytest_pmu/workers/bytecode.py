"""Inside a worker: keeping the state of the import system's caches out of a test's first run.

That run would pay for compiling a module, or for listing a folder again, only if no earlier process had.
"""

import json
from contextlib import suppress
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from pytest_pmu.unpatched import open, os, sys


class Bytecode:
    """Notes the modules that a test compiles, and keeps their bytecode even where Python may write none."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._index, self._root = folder, folder / "bytecode.json", os.fspath(root)
        self._kept: dict[str, str] = {}
        """Our file in the place of each that Python would read."""
        self.compiled: list[str] = []
        read = SourceFileLoader.get_data

        def get_data(loader: SourceFileLoader, path: Any) -> bytes:
            if type(path) is str and path[-3:] == ".py":
                self.compiled.append(path)
            return read(loader, self._kept.get(path, path))

        SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]

    def before_test(self) -> None:
        self.compiled = []
        with suppress(FileNotFoundError), open(self._index, "rb") as file:
            self._kept = json.load(file)
        for folder, finder in list(sys.path_importer_cache.items()):
            if isinstance(finder, FileFinder) and folder.startswith(self._root):
                finder.find_spec("-")  # it lists its folder again if that has changed

    def keep(self) -> bool:
        """After the test. False if it compiled nothing."""
        if not (sources := list(dict.fromkeys(self.compiled))):
            return False
        import py_compile

        for source in sources:
            place = os.fspath(self._folder / "bytecode" / f"{len(self._kept):06}.pyc")
            with suppress(OSError):  # a module that the test wrote may be gone
                if cache_from_source(source) not in self._kept and py_compile.compile(source, place, quiet=2):
                    self._kept[cache_from_source(source)] = place
        with open(self._index, "w", encoding="ascii") as file:
            json.dump(self._kept, file)
        return True
