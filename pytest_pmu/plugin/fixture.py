"""The objects behind the `pmu` and `pmu_counters` fixtures."""

from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractContextManager
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

import pytest

from pytest_pmu.errors import NotCounted, PmuError, SpecError
from pytest_pmu.gate import scaling
from pytest_pmu.measure import values
from pytest_pmu.measure.callables import Arguments, measure_calls
from pytest_pmu.measure.regions import Regions
from pytest_pmu.metrics import binder  # noqa: F401  # `Counts` may need it where a test has faked the files
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Capture, Number, Profile, Tally
from pytest_pmu.plugin.runner import REGIONS
from pytest_pmu.unpatched import os

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from pytest_pmu.counters.counters import Counters

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LAZY = frozenset({GeneratorType, AsyncGeneratorType, map, filter})


def _regions_of(item: pytest.Item) -> Regions:
    if REGIONS not in item.stash:
        raise PmuError(
            "this test is not being measured: it did not ask for the fixture until it ran, or it has ended. "
            "Give it @pytest.mark.pmu, and measure before its teardown."
        )
    return item.stash[REGIONS]


def _name_of(function: object, name: str | None = None) -> str:
    if not callable(function):
        raise TypeError(f"give pmu the function and its arguments, not {function!r:.60}: pmu(fn, *args)")
    if name is not None:
        return _checked(name)
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _refuse_deferred(region: str, result: object) -> None:
    """Its work has not begun, so a bound on the call would hold for nothing."""
    if type(result) in _LAZY and not getattr(result, "gi_suspended", False):
        raise PmuError(
            f"{region} returned a lazy {type(result).__name__}, whose work waits for the iteration. "
            "Measure that too: pmu(lambda: list(…))."
        )


def _arguments(prepared: object) -> Arguments:
    return () if prepared is None else (prepared,), {}


async def _awaited_arguments(preparing: Coroutine[Any, Any, object]) -> Arguments:
    return _arguments(await preparing)


def _checked(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise SpecError(f"a region's name is a string that is not empty, not {name!r:.60}.")
    return name


class PmuFixture:
    """Measures regions of a test, with the events, bounds and back end of its marker."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        _regions_of(item).latest = None

    @property
    def counts(self) -> Counts:
        """The counts of the latest region."""
        if (latest := _regions_of(self._item).latest) is None:
            raise PmuError("pmu.counts is read before anything was measured. Call pmu(fn) first.")
        return latest

    def measure(self, name: str | None = None) -> AbstractContextManager[Counts]:
        """A `with` block as a region, run once. Its counts can be read after the block."""
        return _regions_of(self._item).block("region" if name is None else _checked(name))

    @overload  # a sync test gets a coroutine's result, and an async one something to await
    def __call__(
        self, fn: Callable[_P, Coroutine[Any, Any, Any]], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> Any: ...
    @overload
    def __call__(self, fn: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    def __call__(self, fn: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Warm up `fn(*args, **kwargs)` and measure rounds of it. Returns the first call's result."""
        __tracebackhide__ = True
        regions, name = _regions_of(self._item), _name_of(fn)
        result: _R = measure_calls(
            regions, name, fn, lambda: (args, kwargs), regions.job.repeats, _refuse_deferred
        )
        return result

    def run(
        self,
        fn: Callable[..., _R],
        *,
        setup: Callable[[], Any] | None = None,
        name: str | None = None,
        rounds: int | None = None,
        warmup: int | None = None,
    ) -> _R:
        """As `pmu(fn)`, with an uncounted `setup()` before each call, whose result `fn` gets unless None."""
        __tracebackhide__ = True
        regions = _regions_of(self._item)
        repeats = regions.job.repeats
        if rounds is not None:
            repeats = repeats._replace(rounds=values.whole_number("rounds", rounds, 1))
        if warmup is not None:
            repeats = repeats._replace(warmup=values.whole_number("warmup", warmup, 0))

        def arguments() -> Arguments | Coroutine[Any, Any, Arguments]:
            prepared = setup() if setup else None
            return _awaited_arguments(prepared) if type(prepared) is CoroutineType else _arguments(prepared)

        name = _name_of(fn, name)
        result: _R = measure_calls(regions, name, fn, arguments, repeats, _refuse_deferred)
        return result

    def record(self, name: str, value: float) -> None:
        """Keep a figure of your own, such as a number of queries, to bound and gate as an exact count."""
        __tracebackhide__ = True
        _regions_of(self._item).record(name, values.recorded_figure(name, value))

    def command(self, argv: Any, *, name: str | None = None, **kwargs: Any) -> "CompletedProcess[Any]":
        """Measure a program with all that it starts. The keywords are those of `subprocess.run`."""
        __tracebackhide__ = True
        words = [argv] if isinstance(argv, str | bytes | os.PathLike) else list(argv)
        if not words or not os.fsdecode(words[0]).strip():
            raise SpecError("pmu.command needs a program to run, as in pmu.command(['sort', 'words.txt']).")
        program = os.fsdecode(words[0])
        program = os.path.basename(program.split()[0] if kwargs.get("shell") else program)
        return _regions_of(self._item).command(program if name is None else _checked(name), argv, kwargs)

    def imports(self, module: str, *, name: str | None = None) -> Counts:
        """Measure importing a module in a fresh interpreter, without the interpreter's own start."""
        __tracebackhide__ = True
        from pytest_pmu.measure.imports.region import import_of, measure_statement

        statement = import_of(module)
        name = f"import {module}" if name is None else _checked(name)
        measure_statement(_regions_of(self._item), name, statement)
        return self.counts

    def scaling(
        self, fn: Callable[[Any], object], *, setup: Callable[[int], Any], sizes: Iterable[int], at_most: str
    ) -> dict[int, Number]:
        """Fail if the count of `fn(setup(size))` grows faster than `at_most`. Returns the count by size."""
        __tracebackhide__ = True
        regions, name = _regions_of(self._item), _name_of(fn)
        limit, ordered = scaling.growth_named(at_most), scaling.checked_sizes(sizes)
        repeats = regions.job.repeats._replace(budget=regions.job.repeats.budget / len(ordered))

        def arguments(size: int) -> Arguments:
            return (setup(size),), {}

        by_size = {}
        for size in ordered:
            region = f"{name}[{size}]"
            measure_calls(regions, region, fn, partial(arguments, size), repeats, _refuse_deferred)
            if region in regions.unawaited:
                regions.unawaited.pop(region)()
                raise PmuError(f"pmu.scaling cannot await {name}. Call it from a test that is not async.")
            by_size[size] = self.counts
        if regions.job.idle_because:
            return {}
        event = regions.job.growth_event
        if event is None:
            raise NotCounted("growth", "pmu.scaling needs an exact event. Name instructions or bytecodes.")
        found = {size: counts[event] for size, counts in by_size.items()}
        if objection := scaling.objection(name, event, found, limit):
            pytest.fail(objection, pytrace=False)
        return found


class CountersFactory:
    """Called as `Counters` is. The test's bounds apply to each region that the counters measure."""

    def __init__(self, item: pytest.Item) -> None:
        self._regions = _regions_of(item)
        self._made: list[Counters] = []

    def __call__(self, *specs: str, **options: Any) -> "Counters":
        from pytest_pmu.counters.observed import IdleCounters, ObservedCounters

        regions = self._regions
        if regions.job.idle_because:
            return IdleCounters(regions.job.idle_because)
        regions.meters.pin()
        scope: dict[str, Any] = {"threads": regions.job.scope.threads, "children": regions.job.scope.children}

        def record(tally: Tally, capture: Capture | None, profile: Profile | None) -> None:
            regions.add_counters(tally._replace(capture=capture, profile=profile))

        counters = ObservedCounters(
            *specs, *regions.job.counter_specs, catalog=regions.catalog, on_region=record, **scope | options
        )
        self._made.append(counters)
        return counters

    def _close(self) -> None:
        for counters in self._made:
            counters.close()
