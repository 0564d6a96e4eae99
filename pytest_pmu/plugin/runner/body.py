"""Putting a test's body, and nothing else, inside a region."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from pytest_pmu.errors import BadLookup, NotCounted
from pytest_pmu.plugin.runner.probe import await_in, call_in
from pytest_pmu.plugin.runner.regions import Regions


def measured(function: Callable[..., Any], regions: Regions) -> Callable[..., Any]:
    """A stand-in for the body. It notes how the body ended, which unittest keeps from pytest's hooks."""

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        stretch = regions.body("async body")
        with _noting_the_end(regions):
            return await (await_in(stretch, function, args, kwargs) if stretch else function(*args, **kwargs))

    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        stretch = regions.body("body")
        with _noting_the_end(regions):
            return call_in(stretch, function, args, kwargs) if stretch else function(*args, **kwargs)

    return functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)


class _noting_the_end:
    def __init__(self, regions: Regions) -> None:
        self._regions = regions

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._regions.body_finished = error is None
        if isinstance(error, NotCounted) and not isinstance(error, BadLookup):
            self._regions.not_counted = str(error)


@contextmanager
def body_measured(item: pytest.Item, regions: Regions) -> Iterator[None]:
    """`pytest_pyfunc_call` never sees unittest's methods; replacing the item's function reaches them all."""
    __tracebackhide__ = True
    if isinstance(item, pytest.Function) and item.instance is None:  # the usual case, kept quick
        function = item.obj
        item.obj = measured(function, regions)
        try:
            yield
        finally:
            item.obj = function
        return
    with pytest.MonkeyPatch.context() as patch:
        if isinstance(item, pytest.Function):
            stand_in = measured(item.obj, regions)
            patch.setattr(item, "obj", stand_in)
            if hasattr(item.instance, "_callTestMethod") and inspect.iscoroutinefunction(stand_in):
                patch.setitem(vars(item.instance), item.name, stand_in)  # IsolatedAsyncioTestCase
        else:
            patch.setitem(vars(item), "runtest", measured(item.runtest, regions))
        yield
