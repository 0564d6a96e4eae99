"""Keeping the project's `__init__` methods in sight of a frame-evaluation hook.

Python 3.13 runs the `__init__` of a plain class without asking the hook. It does not for a class with an
allocator of its own, so the classes get one that only jumps to the usual one. That is never undone.
"""

import ctypes
import opcode
from functools import cache
from pathlib import Path
from typing import Any

from pytest_pmu.abi.machine_code import executable
from pytest_pmu.backends.valgrind.callgrind import trampolines_code as code
from pytest_pmu.unpatched import os, sys

_INLINED = "CALL_ALLOC_AND_ENTER_INIT" in getattr(opcode, "_specialized_opmap", ())
_TP_ALLOC_OFFSET = 38 * 8
_HEAP_TYPE = 1 << 9
_modules_seen: set[str] = set()


def expose_constructors(root: Path) -> None:
    """Of the classes at the top level of the modules below `root` that are new since the last call."""
    if not _INLINED or len(sys.modules) == len(_modules_seen):
        return
    folders = (f"{root}{os.sep}", f"{os.path.realpath(root)}{os.sep}")
    for name in sys.modules.keys() - _modules_seen:
        _modules_seen.add(name)
        module = sys.modules[name]
        names = vars(module) if type(module) is type(sys) else {}  # a lazy module would load
        file = names.get("__file__")
        if isinstance(file, str) and file.startswith(folders) and "-packages/" not in file:
            for value in list(names.values()):
                if issubclass(type(value), type) and value.__flags__ & _HEAP_TYPE:
                    _expose(value)


def _expose(cls: type) -> None:
    usual, ours, modified = _functions()
    slot = ctypes.c_void_p.from_address(id(cls) + _TP_ALLOC_OFFSET)
    if slot.value == usual:
        slot.value = ours
        modified(ctypes.py_object(cls))


@cache
def _functions() -> tuple[int, int, Any]:
    api = ctypes.PyDLL(None)
    usual = ctypes.cast(api.PyType_GenericAlloc, ctypes.c_void_p).value or 0
    return usual, executable(code.linked(code.JUMP, target=usual)), api.PyType_Modified
