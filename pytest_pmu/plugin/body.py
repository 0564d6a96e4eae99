"""Putting a test's body, and nothing else, inside a region."""

import functools
import inspect
from collections.abc import Callable
from operator import call
from typing import Any

import pytest

from pytest_pmu.errors import BadLookup, NotCounted
from pytest_pmu.measure.callables import refuse_unawaited
from pytest_pmu.measure.regions import Regions
from pytest_pmu.measure.spans import await_in, call_in


def measured(function: Callable[..., Any], regions: Regions) -> Callable[..., Any]:
    """A stand-in for the body. It notes how the body ended, which unittest keeps from pytest's hooks."""

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        span = regions.body("async body")
        try:
            result = await (await_in(span, function, args, kwargs) if span else function(*args, **kwargs))
            refuse_unawaited(regions)
        except BaseException as error:
            _note_failure(regions, error)
            raise
        regions.body_finished = True
        return result

    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        span = regions.body("body")
        try:
            result = call_in(span, function, args, kwargs) if span else call(function, *args, **kwargs)
            refuse_unawaited(regions)
        except BaseException as error:
            _note_failure(regions, error)
            raise
        regions.body_finished = True
        return result

    return functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)


def _note_failure(regions: Regions, error: BaseException) -> None:
    regions.body_finished = False
    if isinstance(error, NotCounted) and not isinstance(error, BadLookup):
        regions.not_counted = str(error)


def measure_body(item: pytest.Item, regions: Regions) -> Callable[[], object]:
    """Put the item's body inside a region, and return the function that undoes that.

    `pytest_pyfunc_call` never sees unittest's methods; replacing the item's function reaches them all.
    """
    if isinstance(item, pytest.Function) and item.instance is None:  # the usual case, kept quick
        function = item.obj
        item.obj = measured(function, regions)
        return functools.partial(setattr, item, "obj", function)
    patch = pytest.MonkeyPatch()
    if isinstance(item, pytest.Function):
        stand_in = measured(item.obj, regions)
        patch.setattr(item, "obj", stand_in)
        if hasattr(item.instance, "_callTestMethod") and inspect.iscoroutinefunction(stand_in):
            patch.setitem(vars(item.instance), item.name, stand_in)  # IsolatedAsyncioTestCase
    else:
        patch.setitem(vars(item), "runtest", measured(item.runtest, regions))
    return patch.undo
