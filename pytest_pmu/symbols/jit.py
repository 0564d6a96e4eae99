"""Reads /tmp/perf-PID.map, in which a runtime such as `python -X perf` names the code that it generates."""

from bisect import bisect_right
from contextlib import suppress

from pytest_pmu.symbols.binary import Symbol
from pytest_pmu.unpatched import open, os

_PYTHON_PREFIX = "py::"


class JitMap:
    def __init__(self, pid: int) -> None:
        self._entries: dict[int, tuple[int, str]] = {}
        path = f"/tmp/perf-{pid}.map"
        if os.path.isfile(path):
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                for line in file:
                    with suppress(ValueError):
                        start, size, name = line.rstrip("\r\n").split(None, 2)
                        self._entries[int(start, 16)] = int(size, 16), name
        self._starts = sorted(self._entries)

    def symbol_at(self, address: int) -> Symbol | None:
        """The generated function at an address. Only a Python function has a file."""
        index = bisect_right(self._starts, address) - 1
        size, name = self._entries[self._starts[index]] if index >= 0 else (0, "")
        if not name or address >= self._starts[index] + size:
            return None
        if name.startswith(_PYTHON_PREFIX):
            function, _, file = name.removeprefix(_PYTHON_PREFIX).partition(":")
            return Symbol(function, file)
        return Symbol(name)
