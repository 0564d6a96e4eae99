"""The object behind the `benchmark` and `codspeed_benchmark` fixtures."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, overload

import pytest

from pytest_pmu.measure import values
from pytest_pmu.measure.callables import measure_calls
from pytest_pmu.plugin.benchmark.calls import Calls
from pytest_pmu.plugin.runner import REGIONS
from pytest_pmu.unpatched import time

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Not the callable's name: renaming a local `_run` must not cut a benchmark off from its baseline.
_REGION = "benchmark"


class BenchmarkFixture:
    """The fixture of pytest-benchmark and CodSpeed, with counts in the place of times."""

    def __init__(self, item: pytest.Item, patches: pytest.MonkeyPatch) -> None:
        callspec, marker = getattr(item, "callspec", None), item.get_closest_marker("benchmark")
        self.name: str = item.name
        self.fullname: str = item.nodeid
        self.param: str | None = callspec.id if callspec else None
        self.params: dict[str, Any] | None = callspec.params if callspec else None
        self.group: str | None = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[str, Any] = {}
        self.disabled: bool = bool(item.config.getoption("pmu_disable"))
        self.has_error = False
        self.skipped = False
        self._regions = item.stash[REGIONS]
        self._patches = patches
        named = "codspeed_benchmark" in getattr(item, "fixturenames", ())
        self._for_codspeed = named or bool(item.config.getoption("codspeed", False))
        self._latest: Calls | None = None
        self._seconds_each = 0.0
        self._stats: object = None

    @property
    def enabled(self) -> bool:
        return not self.disabled

    @property
    def stats(self) -> Any:
        """Wall-clock times, taken when first asked for. Under valgrind they include its slowness."""
        if self._stats is None and self._latest:
            from pytest_pmu.plugin.benchmark.timings import Timings, time_further_calls

            spare = not (self._latest.rationed or self._regions.job.repeats.exactly_once)
            seconds = time_further_calls(self._latest) if spare else None
            self._stats = Timings(seconds or [self._seconds_each])
        return self._stats

    @overload  # a sync test gets a coroutine's result, and an async one something to await
    def __call__(
        self, target: Callable[_P, Coroutine[Any, Any, Any]], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> Any: ...
    @overload
    def __call__(self, target: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    def __call__(self, target: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Warm up `target(*args, **kwargs)` and count rounds of it. Returns the first call's result."""
        __tracebackhide__ = True
        result: _R = self._measure(Calls(target, args, kwargs))
        return result

    def pedantic(
        self,
        target: Callable[..., _R],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> _R:
        """Count one call of `target`, making no more calls than these numbers add up to."""
        __tracebackhide__ = True
        allowed = values.whole_number("rounds", rounds, 1) * values.whole_number("iterations", iterations, 1)
        allowed += values.whole_number("warmup_rounds", warmup_rounds, 0)
        if setup and iterations > 1:
            raise ValueError("pedantic cannot run setup between iterations. Ask for rounds instead.")
        calls = Calls(target, args, kwargs or {}, setup, teardown, allowed, self._for_codspeed)
        result: _R = self._measure(calls)
        return result

    def weave(self, target: object, **_options: Any) -> None:
        """Count a function or method, or the one with that dotted name, where the test comes to call it."""
        from pytest_pmu.plugin.benchmark.weaving import weave

        weave(target, self, self._patches)

    patch = weave

    def _measure(self, calls: Calls) -> Any:
        __tracebackhide__ = True
        if not callable(calls.function):
            raise TypeError(f"give benchmark the function and its arguments, not {calls.function!r:.60}.")
        regions, started = self._regions, time.perf_counter()

        def ended(error: BaseException | None) -> None:
            self.has_error |= isinstance(error, Exception)
            calls.finish()
            if error is None:
                self._latest, self._stats = calls, None
                self._seconds_each = (time.perf_counter() - started) / calls.made

        repeats = calls.repeats(regions.job.repeats)
        return measure_calls(regions, _REGION, calls.function, calls.prepare, repeats, on_end=ended)
