"""A greenlet may go on in frames that began before a region did, and that no tracer has seen."""

from collections.abc import Callable
from functools import partial
from types import FrameType

from pytest_pmu.unpatched import sys


def watch_switches(on_frame: Callable[[FrameType], None]) -> Callable[[], object]:
    """Call `on_frame` for each frame of each greenlet that is switched to. The result ends that."""
    set_hook = getattr(sys.modules.get("greenlet"), "settrace", None)
    if set_hook is None:
        return tuple

    def on_switch(*arguments: object) -> None:
        frame = sys._getframe().f_back
        while frame is not None:
            on_frame(frame)
            frame = frame.f_back
        if earlier_hook:
            earlier_hook(*arguments)

    earlier_hook = set_hook(on_switch)
    return partial(set_hook, earlier_hook)
