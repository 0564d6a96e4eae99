"""Counting through `sys.monitoring`, on Python 3.12 and later."""

from types import FrameType
from typing import Any

from pytest_pmu.backends.python.greenlets import watch_switches
from pytest_pmu.backends.python.tree import CallTree
from pytest_pmu.errors import PmuError
from pytest_pmu.unpatched import _thread, sys

TOOL_NAME = "pytest-pmu"
_monitoring: Any = getattr(sys, "monitoring", None)
AVAILABLE = _monitoring is not None


class MonitoringTracer:
    def __init__(self, tree: CallTree, threads: bool) -> None:
        self._tree = tree
        self._only_thread = None if threads else _thread.get_ident()
        # The ids that Python reserves for debuggers, coverage and profilers come last.
        free = [tool for tool in (4, 3, 2, 1, 0) if _monitoring.get_tool(tool) is None]
        if not free:
            raise PmuError("every sys.monitoring tool id is taken. Run without one of the other tools.")
        self._tool = free[0]
        self._callbacks = self._make_callbacks()
        _monitoring.use_tool_id(self._tool, TOOL_NAME)
        for event, callback in self._callbacks.items():
            _monitoring.register_callback(self._tool, event, callback)
        self._instrumented: set[int] = set()
        self._stop_watching = watch_switches(self._instrument)

    def _instrument(self, frame: FrameType) -> None:
        """Python brings code up to date as it is entered, or when its own events change."""
        if id(frame.f_code) not in self._instrumented:
            self._instrumented.add(id(frame.f_code))
            for events in (_monitoring.events.INSTRUCTION, 0):
                _monitoring.set_local_events(self._tool, frame.f_code, events)

    def _make_callbacks(self) -> dict[int, Any]:
        enter, running, only_thread = self._tree.enter, self._tree.running, self._only_thread
        frame_at, get_ident = sys._getframe, _thread.get_ident

        def on_start(_code: object, _offset: int) -> None:
            if only_thread is None or only_thread == get_ident():
                enter(frame_at(1)).calls += 1

        def on_resume(*_: object) -> None:
            if only_thread is None or only_thread == get_ident():
                enter(frame_at(1))

        def on_instruction(_code: object, _offset: int) -> None:
            if only_thread is None or only_thread == get_ident():
                running(frame_at(1)).bytecodes += 1

        events = _monitoring.events
        return {
            events.PY_START: on_start,
            events.PY_RESUME: on_resume,
            events.PY_THROW: on_resume,
            events.INSTRUCTION: on_instruction,
        }

    def start(self) -> None:
        _monitoring.set_events(self._tool, sum(self._callbacks))

    def stop(self) -> None:
        _monitoring.set_events(self._tool, 0)

    def release(self) -> str | None:
        """Give the hooks back. The result says why the counts are incomplete, if they are."""
        self.stop()
        self._stop_watching()
        for event in self._callbacks:
            _monitoring.register_callback(self._tool, event, None)
        _monitoring.free_tool_id(self._tool)
        return None
