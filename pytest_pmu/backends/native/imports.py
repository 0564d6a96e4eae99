"""Inside a worker: what each module's import costs, without the imports that it causes."""

import builtins
import sys
import zlib
from _thread import get_ident
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from operator import add, sub
from pathlib import Path
from typing import Any

from pytest_pmu.backends.native import clocks
from pytest_pmu.backends.native.memory import resident
from pytest_pmu.backends.protocol import Cost, ImportedModule
from pytest_pmu.counters.tasks import read_file
from pytest_pmu.profiles.frames import python_frame
from pytest_pmu.unpatched import os


class _Timer:
    def __init__(self) -> None:
        self.modules: dict[str, tuple[str, str, Cost]] = {}
        """Each with its importer and its file."""
        self._open: list[tuple[str, Cost]] = [("", Cost())]
        """The imports that are under way, each with what its inner ones have cost."""
        self.asked_for: defaultdict[str, set[str]] = defaultdict(set)
        self._thread, self._import = get_ident(), builtins.__import__
        self._machinery: Any = sys.modules["_frozen_importlib"]
        self._load, self._get_code = self._machinery._load_unlocked, SourceFileLoader.get_code

    def start(self) -> None:
        def get_code(loader: SourceFileLoader, name: str) -> Any:
            """Compiling is left out: whether a side has to is chance."""
            return self._apart("", "", lambda: self._get_code(loader, name))

        def load(spec: ModuleSpec) -> Any:
            __tracebackhide__ = True
            return self._apart(spec.name, spec.origin or "", lambda: self._load(spec))

        def ask_for(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            __tracebackhide__ = True
            module = self._import(name, globals, locals, fromlist, level)
            if level:
                package = globals.get("__package__") or ""
                name = f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".")
            self.asked_for[self._open[-1][0]].update((name, *(f"{name}.{each}" for each in fromlist or ())))
            return module

        self._ask_for = builtins.__import__ = ask_for
        self._machinery._load_unlocked = load
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def stop(self) -> None:
        if builtins.__import__ is self._ask_for:  # the project may have put its own around it
            builtins.__import__ = self._import
        self._machinery._load_unlocked = self._load
        SourceFileLoader.get_code = self._get_code  # type: ignore[method-assign]

    def _apart(self, name: str, file: str, action: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        if get_ident() != self._thread:
            return action()
        self._open.append((name, Cost()))
        before = cost_so_far()
        try:
            return action()
        finally:
            whole, inner = map(sub, cost_so_far(), before), self._open.pop()[1]
            cost, (importer, so_far) = Cost(*whole), self._open[-1]
            self._open[-1] = importer, Cost(*map(add, so_far, cost))
            if name:
                self.modules[name] = importer, file, Cost(*map(sub, cost, inner))


_timer = _Timer()
start_timing = _timer.start


def cost_so_far() -> Cost:
    return Cost(clocks.cpu_time(), clocks.wall_time(), resident().now)


def end_timing(root: Path) -> dict[str, ImportedModule]:
    """Those that were imported since `start_timing`. `root` is the project's folder."""
    _timer.stop()
    modules = {}
    for name, (importer, file, cost) in _timer.modules.items():
        frame = python_frame(f"import {name}", file, 0, root)
        imports = frozenset(_timer.asked_for[name] & _timer.modules.keys())
        modules[name] = ImportedModule(importer, frame, _checksum(file), cost, imports)
    return modules


def _checksum(file: str) -> int:
    """Reading a large library would be slow, so its size stands in."""
    if file.endswith(".py"):
        return zlib.crc32(read_file(file))
    return int(os.path.getsize(file)) if os.path.isfile(file) else 0
