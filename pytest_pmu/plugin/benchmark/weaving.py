"""`benchmark.weave`: measuring a function where the code under test calls it."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import pytest

from pytest_pmu.errors import PmuError


def weave(target: object, measure: Callable[..., Any], patches: pytest.MonkeyPatch) -> None:
    """Send calls of `target` through `measure(function, *args, **kwargs)`."""
    owner, name = _home_of(target)
    stored = inspect.getattr_static(owner, name)
    decorated = inspect.isclass(owner) and isinstance(stored, staticmethod | classmethod)
    function = stored.__func__ if decorated else getattr(owner, name)
    measuring = False

    @functools.wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        nonlocal measuring
        if measuring:  # it calls itself
            return function(*args, **kwargs)
        measuring = True
        try:
            return measure(function, *args, **kwargs)
        finally:
            measuring = False

    patches.setattr(owner, name, type(stored)(stand_in) if decorated else stand_in)


def _home_of(target: object) -> tuple[object, str]:
    if inspect.ismethod(target):
        return target.__self__, target.__name__
    path = target
    if not isinstance(path, str):
        path = f"{getattr(target, '__module__', '')}.{getattr(target, '__qualname__', '')}"
    place, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(place)
        found = getattr(owner, name)
    except (ValueError, ImportError, AttributeError):
        found = None
    if not callable(found) or inspect.isclass(found):
        raise PmuError(
            f"benchmark.weave cannot patch {target!r:.80}. "
            "Give it one function or method that can be imported, or its dotted name."
        )
    return owner, name
