"""The script that a fresh interpreter runs. It reads a request from stdin, and writes its answer to a file.

It leaves no module imported that the interpreter's start did not import, or that one would seem free.
"""

import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

FINISHED, ALREADY_IMPORTED = 117, 118
"""Exit statuses. With any other, the statement failed or ended the process."""

_RESUMABLE = 0x20 | 0x80 | 0x200  # generators, coroutines and asynchronous generators


class _Import:
    """One module's loading, without the imports that it causes."""

    def __init__(self, name: str, parent: int, callers: "list[tuple[str, str, int]]") -> None:
        self.name, self.parent, self.callers = name, parent, callers
        self.code: CodeType | None = None
        self.offset = -1
        """Of the instruction that the module's body is at."""
        self.costs: dict[int, int] = {}

    def answer(self) -> "tuple[Any, ...]":
        """The fields of `Imported` in profile.py."""
        lines = {0: self.costs.get(-1, 0)}
        for start, end, line in self.code.co_lines() if self.code else ():
            if cost := sum(self.costs.get(offset, 0) for offset in range(start, end, 2)):
                lines[line or 0] = lines.get(line or 0, 0) + cost
        return self.name, self.code.co_filename if self.code else "", self.parent, self.callers, lines


class _Tracer:
    """Counts the calling thread's bytecodes, by module and line."""

    def __init__(self) -> None:
        self.imports = [_Import("", -1, [])]
        self.calls = 0
        self._current = 0
        self._thread = _thread.get_ident()

    def run(self, action: "Callable[[], object]") -> None:
        machinery: Any = sys.modules["_frozen_importlib"]
        self._find_and_load, machinery._find_and_load = machinery._find_and_load, self._load
        if monitoring := getattr(sys, "monitoring", None):
            tool = next(tool for tool in (4, 3, 2, 1, 0) if monitoring.get_tool(tool) is None)
            monitoring.use_tool_id(tool, "pytest-pmu")
            monitoring.register_callback(tool, monitoring.events.PY_START, self._on_start)
            monitoring.register_callback(tool, monitoring.events.INSTRUCTION, self._on_instruction)
            monitoring.set_events(tool, monitoring.events.PY_START | monitoring.events.INSTRUCTION)
            try:
                action()
            finally:
                monitoring.set_events(tool, 0)
            return
        hook = self._on_call
        sys.settrace(hook)
        try:
            action()
            if sys.gettrace() is not hook:
                raise RuntimeError("sys.settrace was called, so bytecodes cannot be counted on Python 3.11")
        finally:
            sys.settrace(None)

    def _load(self, name: str, importer: object) -> object:
        # No call of a library's Python function here: it would be counted.
        if name in sys.modules or _thread.get_ident() != self._thread:
            return self._find_and_load(name, importer)
        callers = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_filename != __file__:
            callers.append((str(frame.f_globals.get("__name__")), frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        parent, self._current = self._current, len(self.imports)
        self.imports.append(_Import(name, parent, callers))
        try:
            return self._find_and_load(name, importer)
        finally:
            self._current = parent

    def _count(self, frame: "FrameType") -> None:
        current, code = self.imports[self._current], frame.f_code
        if (
            not current.code
            and code.co_name == "<module>"
            and frame.f_globals.get("__name__") == current.name
        ):
            current.code = code
        if code is current.code:
            current.offset = frame.f_lasti
        current.costs[current.offset] = current.costs.get(current.offset, 0) + 1

    def _on_start(self, code: "CodeType", _offset: int) -> None:
        self.calls += code.co_filename != __file__ and _thread.get_ident() == self._thread

    def _on_instruction(self, code: "CodeType", _offset: int) -> None:
        if code.co_filename != __file__ and _thread.get_ident() == self._thread:
            self._count(sys._getframe(1))

    def _on_call(self, frame: "FrameType", _event: str, _argument: object) -> "Any":
        code = frame.f_code
        if code.co_filename == __file__:
            return None
        # Resuming a generator is reported as a call too; only a start has RESUME's argument 0.
        self.calls += not (code.co_flags & _RESUMABLE and code.co_code[frame.f_lasti + 1])
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return self._on_opcode

    def _on_opcode(self, frame: "FrameType", event: str, _argument: object) -> None:
        if event == "opcode":
            self._count(frame)


def _joined(own_path: "list[str]", pytests: "list[str]") -> "list[str]":
    """The interpreter's entries keep their order, so that it does not matter how pytest was started."""
    entries = list(dict.fromkeys(map(os.path.abspath, pytests)))
    library = os.path.dirname(os.__file__)
    split = entries.index(library) if library in entries else len(entries)
    before, after = (
        [each for each in part if each not in own_path] for part in (entries[:split], entries[split:])
    )
    return [*before, *own_path, *after]


def _survey(own_path: "list[str]", full_path: "list[str]") -> "dict[str, list[str]]":
    """The entries of `sys.path` that were needed, and the folders that were searched."""
    homes = set(own_path)
    for name, module in list(sys.modules.items()):
        if "." not in name and issubclass(type(module), type(sys)):
            names = object.__getattribute__(module, "__dict__")  # or a lazy module would load itself
            places = names.get("__path__") or [names.get("__file__")]
            homes.update(os.path.dirname(place) for place in places if isinstance(place, str))
    homes = set(map(os.path.abspath, homes))
    return {
        "path": [entry for entry in full_path if os.path.abspath(entry) in homes],
        "folders": [folder for folder in sys.path_importer_cache if type(folder) is str],
    }


def _main() -> None:
    request = marshal.loads(sys.stdin.buffer.read())
    # "first" fills the caches, "whole" and "empty" are counted from outside, and "trace" counts bytecodes.
    mode, own_path = request["mode"], list(sys.path)
    path = _joined(own_path, request["path"]) if mode == "first" else request["path"]
    sys.path[:], sys.argv[:] = path, ["-c"]
    sys.pycache_prefix, sys.dont_write_bytecode = request["cache"], False
    names = {"__name__": "__main__"}
    exec(request["setup"], names)
    if request["module"] in sys.modules:
        os._exit(ALREADY_IMPORTED)
    # A folder is listed when it is first searched, at a cost that any stray file in it would change.
    sys.modules["_frozen_importlib_external"].PathFinder.find_spec("no such module", request["folders"])
    had_gc = "gc" in sys.modules
    __import__("gc").disable()  # as in any region
    if not had_gc:
        del sys.modules["gc"]
    code = compile(request["statement"], "<string>", "exec")
    answer: Any = None
    if mode == "trace":
        tracer = _Tracer()
        tracer.run(lambda: exec(code, names))
        answer = tracer.calls, [each.answer() for each in tracer.imports]
    elif mode != "empty":
        exec(code, names)
    if mode == "first":
        answer = _survey(own_path, path)
    if answer:
        with open(request["answer"], "wb") as file:
            marshal.dump(answer, file)
    os._exit(FINISHED)  # shutting down is no part of an import


if __name__ == "__main__":
    _main()
