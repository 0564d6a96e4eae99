"""Counting through `sys.settrace`, on Python 3.11."""

from collections import deque
from collections.abc import Callable
from functools import cache
from itertools import accumulate, chain, repeat, takewhile
from types import FrameType
from typing import Any

from pytest_pmu.backends.python.greenlets import watch_switches
from pytest_pmu.backends.python.tree import CallTree
from pytest_pmu.unpatched import sys, threading

_RESUMABLE = 0x20 | 0x80 | 0x200  # generators, coroutines and asynchronous generators
_TraceFunction = Callable[[FrameType, str, Any], Any]


class SettraceTracer:
    def __init__(self, tree: CallTree, threads: bool) -> None:
        self._tree = tree
        self._threads = threads
        self._counting = False
        self._displaced = False
        self._thread_hook = threading.gettrace()
        self._running_frames: list[tuple[FrameType, Any, bool, bool]] = []
        self._other_threads = threads and len(sys._current_frames()) > 1
        self._trace_all = _all_threads_tracer() if self._other_threads else None
        self._hook: _TraceFunction = self._on_call
        self._stop_watching = watch_switches(self._trace)

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> _TraceFunction | None:
        if not self._counting:
            sys.settrace(None)  # a thread that outlived the region
            return None
        node = self._tree.enter(frame)
        code = frame.f_code
        # Resuming a generator is reported as a call too; only a start has RESUME's argument 0.
        if not code.co_flags & _RESUMABLE or not any(code.co_code[frame.f_lasti + 1 : frame.f_lasti + 2]):
            node.calls += 1
        frame.f_trace_lines, frame.f_trace_opcodes = False, True

        def on_opcode(_frame: FrameType, event: str, _argument: Any) -> None:
            if event == "opcode" and self._counting:
                node.bytecodes += 1

        return on_opcode

    def _on_running_frame(self, frame: FrameType, event: str, _argument: Any) -> None:
        if event == "opcode" and self._counting:
            self._tree.running(frame).bytecodes += 1

    def _trace(self, frame: FrameType) -> None:
        frame.f_trace = self._on_running_frame
        frame.f_trace_lines, frame.f_trace_opcodes = False, True

    def start(self) -> None:
        frame: FrameType | None
        for frame in sys._current_frames().values() if self._other_threads else [sys._getframe()]:
            while frame is not None:
                self._running_frames.append(
                    (frame, frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes)
                )
                self._trace(frame)
                frame = frame.f_back
        if self._threads:
            threading.settrace(self._hook)
        self._counting = True
        if self._trace_all:
            self._trace_all(self._hook)
        sys.settrace(self._hook)

    def stop(self) -> None:
        self._displaced = sys.gettrace() is not self._hook
        sys.settrace(None)
        self._counting = False

    def release(self) -> str | None:
        """Give the hooks back. The result says why the counts are incomplete, if they are."""
        threading.settrace(self._thread_hook)
        self._stop_watching()
        for frame, trace, lines, opcodes in self._running_frames:
            frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = trace, lines, opcodes
        self._running_frames.clear()
        if self._displaced:
            return (
                "tracing stopped inside the region, through sys.settrace or a RecursionError. "
                "Measure a part without them, or use Python 3.12 or later."
            )
        if self._other_threads and self._trace_all is None:
            return (
                "this Python cannot trace threads that are already running. "
                "Say threads=False to count the calling thread alone."
            )
        return None


@cache
def _all_threads_tracer() -> Callable[[_TraceFunction], None] | None:
    """What `threading.settrace_all_threads` does in 3.12, through the C API."""
    try:
        import ctypes

        pointer = ctypes.c_void_p

        def api(name: str, result: Any, *arguments: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))

        set_trace = api("_PyEval_SetTrace", ctypes.c_int, pointer, pointer, ctypes.py_object)
        first_thread = api("PyInterpreterState_ThreadHead", pointer, pointer)
        next_thread = api("PyThreadState_Next", pointer, pointer, pointer)  # `accumulate` passes two
        interpreter = api("PyInterpreterState_Get", pointer)()
        state = (pointer * 20).from_address(api("PyThreadState_Get", pointer)())
    except (ImportError, AttributeError):
        return None

    def marker(*_: object) -> None:
        return None

    # The C function behind sys.settrace is not exported; it lies two words before its Python argument.
    sys.settrace(marker)
    words = list(state)
    sys.settrace(None)
    if id(marker) not in words:
        return None
    trampoline = words[words.index(id(marker)) - 2]

    def trace_all(hook: _TraceFunction) -> None:
        # One chain of C iterators, so that no thread can end between being listed and being traced.
        seeds = chain(map(first_thread, [interpreter]), repeat(None))
        states = takewhile(bool, accumulate(seeds, next_thread))
        deque(map(set_trace, states, repeat(trampoline), repeat(hook)), maxlen=0)

    return trace_all
