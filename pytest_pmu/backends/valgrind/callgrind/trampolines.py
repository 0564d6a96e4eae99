"""Making Python calls visible to callgrind, which otherwise sees one evaluator for them all.

A frame-evaluation hook sends each call through a stub of its own, whose inclusive cost callgrind reports.
The hook stops the interpreter from inlining calls, and it is slow to start again: these runs give no
counts, and no count may follow them in the same process.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from types import FrameType
from typing import Any

from pytest_pmu.abi.machine_code import executable
from pytest_pmu.backends.protocol import Meter
from pytest_pmu.backends.valgrind.callgrind import trampolines_code as code
from pytest_pmu.backends.valgrind.callgrind.constructors import expose_constructors
from pytest_pmu.files import is_our_file
from pytest_pmu.model import Tally
from pytest_pmu.unpatched import os, sys

Place = tuple[str, str, int]
"""A Python function's qualified name, file and first line."""

MOST_CONTEXTS = 16_384
"""Calls in further contexts are charged to their callers."""

_place_of = attrgetter("co_qualname", "co_filename", "co_firstlineno")
# PYMEM_DOMAIN_MEM and PYMEM_DOMAIN_OBJ
_ALLOCATOR_DOMAINS = (1, 2)
_Allocator = ctypes.c_uint64 * 5  # a context and four functions


@dataclass(frozen=True, slots=True)
class CallTable:
    """What the stubs in a dump stand for. It stays raw here: Python is slow under valgrind."""

    stubs: int
    """The address of the first."""
    records: bytes
    places: Sequence[Place]
    """For each record. The root's is the function that began the region."""
    calls: int


def can_work() -> bool:
    """On aarch64 callgrind's inclusive costs are garbage, and without the GIL nothing guards the table."""
    return os.uname().machine == "x86_64" and "t" not in sys.abiflags


def call_table_in(raw_profile: Sequence[object]) -> CallTable | None:
    """The last one, which covers those of a region's earlier pieces."""
    return next((part for part in reversed(raw_profile) if isinstance(part, CallTable)), None)


class TrampolineMeter:
    """Its tallies have no readings. They have dumps and a call table, if this interpreter can be hooked."""

    def __init__(self, inner: Meter, hooks: "Trampolines | None", root: Path) -> None:
        self._inner = inner
        self._root = root
        self._hooks = hooks
        self.begin, self.end = inner.begin, inner.end
        if hooks:
            hooks.empty()

    def prepare(self) -> None:
        if self._hooks:
            expose_constructors(self._root)
        self._inner.prepare()
        if self._hooks:
            self._hooks.install()

    def collect(self) -> Tally:
        table = self._hooks.remove() if self._hooks else None
        tally = self._inner.collect()
        return tally._replace(readings=(), raw_profile=(*tally.raw_profile, table) if table else ())

    def close(self) -> None:
        self._inner.close()


class Trampolines:
    def __init__(self, code_offset: int, contexts: int = MOST_CONTEXTS) -> None:
        self._api = api = _api()
        key = ctypes.c_uint32()
        if api.pthread_key_create(ctypes.byref(key), None):
            raise OSError("no pthread key is left")
        self._table = (ctypes.c_char * (contexts * code.PITCH))()
        self._state = code.State(
            key=key.value,
            getspecific=_address(api.pthread_getspecific),
            setspecific=_address(api.pthread_setspecific),
            incref=_address(api.Py_IncRef),
            find=executable(code.linked(code.FIND)),
            stubs=executable(code.STUB * (len(self._table) // len(code.STUB))),
            code_offset=code_offset,
            used=code.PITCH,
            limit=len(self._table),
            table=ctypes.addressof(self._table),
        )
        self._hook = executable(code.linked(code.HOOK, state=ctypes.addressof(self._state)))
        self._wrappers: dict[int, int] = {}
        self._allocators: list[tuple[int, Any, Any]] = []
        self._root: Place = ("", "", 0)

    def empty(self) -> None:
        """The code objects stay alive: this process only measures, and they are few."""
        ctypes.memset(self._table, 0, self._state.used)
        self._state.used = code.PITCH

    def install(self) -> None:
        api, state = self._api, self._state
        if not api.pthread_getspecific(state.key):  # otherwise, the edge of an inner region
            self._root, state.calls = _outside_caller(), 0
        for domain in _ALLOCATOR_DOMAINS:
            real = _Allocator()
            api.PyMem_GetAllocator(domain, real)
            ours = _Allocator(real[0], *map(self._wrapper, real[1:]))
            api.PyMem_SetAllocator(domain, ours)
            self._allocators.append((domain, real, ours))
        state.evaluator = _evaluator()
        _evaluator_setter()(self._hook)

    def remove(self) -> CallTable:
        """What the region has put over the hooks, as tracemalloc does, stays: they work for ever."""
        api, state = self._api, self._state
        if _evaluator() == self._hook:
            _evaluator_setter()(state.evaluator)
        while self._allocators:
            domain, real, ours = self._allocators.pop()
            current = _Allocator()
            api.PyMem_GetAllocator(domain, current)
            if current[:] == ours[:]:
                api.PyMem_SetAllocator(domain, real)
        records = ctypes.string_at(self._table, state.used)
        step = code.PITCH // ctypes.sizeof(ctypes.py_object)
        words: Any = ctypes.cast(self._table, ctypes.POINTER(ctypes.py_object))
        codes = words[step : len(records) // code.PITCH * step : step]
        return CallTable(state.stubs, records, [self._root, *map(_place_of, codes)], state.calls)

    def _wrapper(self, real: int) -> int:
        if real not in self._wrappers:
            address = executable(code.linked(code.ALLOCATOR, state=ctypes.addressof(self._state), real=real))
            self._wrappers |= {real: address, address: address}
        return self._wrappers[real]


@cache
def trampolines() -> Trampolines | None:
    """The process has one set, or none if its interpreter is not as expected."""
    try:
        offset = code_offset() if can_work() else None
        return None if offset is None else Trampolines(offset)
    except (AttributeError, OSError):
        return None


def code_offset() -> int | None:
    """Where an interpreter frame keeps its code object."""

    def bait() -> None:
        pass

    copy, evaluator, hook_with = (ctypes.c_uint64 * code.PEEKED_WORDS)(), _evaluator(), _evaluator_setter()
    peek = executable(code.linked(code.PEEK, copy=ctypes.addressof(copy), evaluator=evaluator))
    hook_with(peek)
    try:
        bait()
    finally:
        hook_with(evaluator)
    found = [8 * index for index, word in enumerate(copy) if word & ~7 == id(bait.__code__)]
    return found[0] if len(found) == 1 else None


@cache
def _api() -> Any:
    """Not ctypes.pythonapi, whose functions' types belong to whoever else uses it."""
    api = ctypes.PyDLL(None)
    api.PyInterpreterState_Get.restype = ctypes.c_void_p
    api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    api._PyInterpreterState_GetEvalFrameFunc.argtypes = [ctypes.c_void_p]
    api._PyInterpreterState_SetEvalFrameFunc.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    return api


def _evaluator() -> int:
    return int(_api()._PyInterpreterState_GetEvalFrameFunc(_api().PyInterpreterState_Get()))


@cache
def _evaluator_setter() -> Callable[[int], object]:
    """It goes through C alone, so that no frame of its own is seen."""
    return partial(_api()._PyInterpreterState_SetEvalFrameFunc, _api().PyInterpreterState_Get())


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _outside_caller() -> Place:
    frame: FrameType = sys._getframe()
    while frame.f_back and is_our_file(frame.f_code.co_filename):
        frame = frame.f_back
    place: Place = _place_of(frame.f_code)
    return place
