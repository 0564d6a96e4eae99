"""Keeping the garbage collector and other tools' tracers out of a region."""

from typing import Any, Literal

from pytest_pmu.backends.python.monitoring import TOOL_NAME
from pytest_pmu.unpatched import gc, sys

_monitoring: Any = getattr(sys, "monitoring", None)
_TOOL_IDS = range(6)


def _other_tools() -> list[int]:
    if _monitoring is None:
        return []
    return [tool for tool in _TOOL_IDS if _monitoring.get_tool(tool) not in (None, TOOL_NAME)]


def tracer_is_active() -> bool:
    """Whether coverage, a debugger or a profiler watches this thread."""
    return bool(sys.gettrace() or sys.getprofile() or _other_tools())


Collector = Literal["off", "on", "on, for the whole heap"]
"""A worker freezes the objects that it has at its start, so that collections usually skip them."""


class Suspension:
    """Switches off tracers and profilers, and sets the garbage collector, until `end`."""

    def __init__(self, collector: Collector) -> None:
        self._collecting = gc.isenabled()
        self._unfrozen = collector == "on, for the whole heap" and gc.get_freeze_count() > 0
        if self._unfrozen:
            gc.unfreeze()
        if collector == "off":
            gc.disable()
        else:
            gc.collect()  # so that earlier garbage is not the region's, and each generation starts from zero
        self._trace, self._profile = sys.gettrace(), sys.getprofile()
        self._tools = [(tool, _monitoring.get_events(tool), _swap_callbacks(tool)) for tool in _other_tools()]
        for tool, _, _ in self._tools:
            _monitoring.set_events(tool, 0)
        if self._trace:
            sys.settrace(None)
        if self._profile:
            _pause_profiler(self._profile)

    def end(self) -> None:
        for tool, events, callbacks in self._tools:
            _swap_callbacks(tool, callbacks)
            _monitoring.set_events(tool, events)
        if self._trace:
            sys.settrace(self._trace)
        if self._profile:
            _resume_profiler(self._profile)
        if self._unfrozen:
            gc.freeze()
        (gc.enable if self._collecting else gc.disable)()


def collections() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())


def _swap_callbacks(tool: int, callbacks: dict[int, Any] | None = None) -> dict[int, Any]:
    """Events that a tool has asked for on single code objects stop only when it has no callbacks."""
    if callbacks is None:
        callbacks = dict.fromkeys(event for event in vars(_monitoring.events).values() if event)
    previous = {event: _monitoring.register_callback(tool, event, new) for event, new in callbacks.items()}
    return {event: callback for event, callback in previous.items() if callback}


# cProfile installs a C function, and its object cannot go back through sys.setprofile.
def _pause_profiler(profiler: Any) -> None:
    if callable(profiler) or hasattr(profiler, "enable"):
        sys.setprofile(None)


def _resume_profiler(profiler: Any) -> None:
    if callable(profiler):
        sys.setprofile(profiler)
    elif hasattr(profiler, "enable"):
        profiler.enable()
