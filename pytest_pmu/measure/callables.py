"""Making the calls of `pmu(fn)`, and awaiting each if it gives a coroutine."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from types import CoroutineType
from typing import Any

from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import Repeats
from pytest_pmu.measure.regions import FirstCall, Regions, first_line_of
from pytest_pmu.measure.schedule import without_loop
from pytest_pmu.measure.spans import Shape, Span, await_in, call_in
from pytest_pmu.unpatched import sys

Arguments = tuple[Sequence[Any], Mapping[str, Any]]

# asyncio's and trio's, by name, since neither need be imported.
_CANCELLATIONS = ("CancelledError", "Cancelled")


def measure_calls(
    regions: Regions,
    name: str,
    function: Callable[..., Any],
    arguments: Callable[[], Any],
    repeats: Repeats,
    check: Callable[[str, object], None] | None = None,
    on_end: Callable[[BaseException | None], None] | None = None,
) -> Any:
    """Warm up and take rounds of a callable, and return the first call's result.

    `arguments` makes the `Arguments` of each call, outside the count. A coroutine from it or the callable is
    run to its end: on a new event loop, or, where one is running, by the coroutine that is returned.
    `check` is given the name and the result. `on_end` follows the last call, with what was raised.
    """
    __tracebackhide__ = True
    return _Calls(regions, regions.first_call(name), function, arguments, repeats, check, on_end).start()


def refuse_unawaited(regions: Regions) -> None:
    """At the end of the test's body."""
    __tracebackhide__ = True
    if regions.unawaited:
        region = next(iter(regions.unawaited))
        while regions.unawaited:
            regions.unawaited.popitem()[1]()
        raise PmuError(
            f"{region!r} was not measured: it is asynchronous, and the test did not await it to its end. "
            "Where an event loop is running, write `await pmu(…)` or `await benchmark(…)`."
        )


class _Calls:
    def __init__(
        self,
        regions: Regions,
        first: FirstCall,
        function: Callable[..., Any],
        arguments: Callable[[], Any],
        repeats: Repeats,
        check: Callable[[str, object], None] | None,
        on_end: Callable[[BaseException | None], None] | None,
    ) -> None:
        self._regions, self._first, self._repeats = regions, first, repeats
        self._function, self._arguments, self._check, self._on_end = function, arguments, check, on_end
        self._keep = first.span.on_end
        self._gives_coroutine = False

    def start(self) -> Any:
        """Only its result shows that a lambda or a decorated function is asynchronous, so it is called."""
        __tracebackhide__ = True
        try:
            result = self._arguments()
            if type(result) is not CoroutineType:
                result = call_in(self._first.span, self._function, *result)
            if type(result) is not CoroutineType:
                without_loop(self._repeat(result))
        except BaseException as error:
            self._end(error)
            raise
        if type(result) is CoroutineType:
            return self._hand_to_loop(result)
        self._end(None)
        return result

    def _hand_to_loop(self, pending: Coroutine[Any, Any, Any]) -> Any:
        __tracebackhide__ = True
        if self._regions.in_first_run:  # so far, only making the coroutine was counted
            self._regions.discard(self._first.region)
        rest = self._go_on(pending)
        if not _loop_is_running():
            import asyncio

            # With a factory, the runner leaves the thread's own event loop as it is.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                return runner.run(rest)

        def close() -> None:
            if not rest.cr_suspended:  # type: ignore[attr-defined]  # or else it is a task's to end
                rest.close()
                pending.close()

        self._regions.unawaited[self._first.region] = close
        return rest

    async def _go_on(self, pending: Coroutine[Any, Any, Any]) -> Any:
        """`pending` is the first call's coroutine, or that which makes its arguments."""
        __tracebackhide__ = True
        first, span = self._first, self._first.span
        try:
            if self._regions.meters.inside_span != first.nested:
                pending.close()
                raise PmuError(
                    f"{first.name} would be counted together with another region. Await each `pmu(…)` "
                    "where it is called, and put tasks that run at once in one coroutine function."
                )
            result: Any = pending
            if not span.ended:
                result = call_in(span, self._function, *await pending)
            if type(result) is CoroutineType:
                self._gives_coroutine, span.on_end = True, self._keep
                with span:  # it adds to what the call itself has counted
                    result = await result
            await self._repeat(result)
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return result

    async def _repeat(self, result: object) -> None:
        __tracebackhide__ = True
        shape: Shape = "async body" if self._gives_coroutine else "call"
        await self._regions.repeat_call(self._first, result, shape, self._call_again, self._repeats)
        if self._check:
            self._check(self._first.name, result)

    async def _call_again(self, span: Span) -> str | None:
        try:
            arguments = self._arguments()
            if type(arguments) is CoroutineType:
                arguments = await arguments
            if self._gives_coroutine:
                await await_in(span, self._function, *arguments)
            else:
                call_in(span, self._function, *arguments)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if type(error).__name__ in _CANCELLATIONS:
                raise
            return first_line_of(error)
        return None

    def _end(self, error: BaseException | None) -> None:
        self._regions.unawaited.pop(self._first.region, None)
        if self._on_end:
            self._on_end(error)


def _loop_is_running() -> bool:
    for module, function in (("asyncio", "get_running_loop"), ("trio.lowlevel", "current_task")):
        if module in sys.modules:
            with suppress(RuntimeError):
                getattr(sys.modules[module], function)()
                return True
    return False
