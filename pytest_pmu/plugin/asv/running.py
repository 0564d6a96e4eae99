"""Measuring one benchmark, between its `setup` and `teardown`."""

import inspect
import pickle
import textwrap
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.measure.callables import Arguments, measure_calls
from pytest_pmu.measure.imports.region import Statement, measure_statement
from pytest_pmu.measure.regions import Regions
from pytest_pmu.plugin.asv.benchmarks import Benchmark, attribute, hooks
from pytest_pmu.plugin.fixture import PmuFixture
from pytest_pmu.plugin.runner import REGIONS

_REGION = "benchmark"
_CACHES = pytest.StashKey[dict[object, tuple[Path, bytes]]]()
"""For each `setup_cache`: the folder that it ran in, and its result, pickled."""


def run_benchmark(
    item: pytest.Item,
    benchmark: Benchmark,
    parameters: Sequence[Any],
    pmu: PmuFixture,
    folders: pytest.TempPathFactory,
) -> None:
    __tracebackhide__ = True
    sources = benchmark.sources()
    folder, cached = _cache_of(sources, item.config, folders)
    surroundings = _Surroundings(sources, parameters if cached is None else (cached, *parameters))
    regions = item.stash[REGIONS]
    with chdir(folder):
        try:
            if benchmark.kind == "track":
                _track(pmu, sources, surroundings.prepare())
            elif benchmark.kind == "timeraw":
                _time_raw(regions, sources, surroundings.prepare())
            else:
                measure_calls(regions, _REGION, sources[0], surroundings.prepare, regions.job.repeats)
        except NotImplementedError as error:
            if not any(kind.__name__ == "SkipNotImplemented" for kind in type(error).__mro__):
                raise
            pytest.skip(f"the benchmark raised {error!r}")
        finally:
            surroundings.finish()


class _Surroundings:
    """Each call has a `setup` and a `teardown` of its own, as each of asv's samples has."""

    def __init__(self, sources: Sequence[Any], arguments: Sequence[Any]) -> None:
        self._setups, self._teardowns = hooks(sources, "setup")[::-1], hooks(sources, "teardown")
        self._arguments = arguments
        self._set_up = False

    def prepare(self) -> Arguments:
        __tracebackhide__ = True
        self.finish()
        self._set_up = True
        try:
            for setup in self._setups:
                setup(*self._arguments)
        except BaseException as error:
            with suppress(Exception):  # it may need what the setup did not come to
                self.finish()
            if isinstance(error, NotImplementedError):
                pytest.skip(f"its setup raised {error!r}")
            raise
        return self._arguments, {}

    def finish(self) -> None:
        __tracebackhide__ = True
        teardowns, self._set_up = self._teardowns if self._set_up else (), False
        for teardown in teardowns:
            teardown(*self._arguments)


def _cache_of(
    sources: Sequence[Any], config: pytest.Config, folders: pytest.TempPathFactory
) -> tuple[Path, object]:
    """The folder to run in, and a copy of what `setup_cache` gave. That runs once in a process."""
    __tracebackhide__ = True
    function = attribute(sources, "setup_cache")
    if function is None:
        return folders.mktemp("asv"), None
    caches, key = config.stash.setdefault(_CACHES, {}), getattr(function, "__func__", function)
    if key not in caches:
        with chdir(folder := folders.mktemp("asv")):
            try:
                for setup in filter(_needs_no_arguments, hooks(sources, "setup")[::-1]):
                    setup()
                caches[key] = folder, pickle.dumps(function())
            except NotImplementedError as error:
                pytest.skip(f"its setup_cache raised {error!r}")
    folder, pickled = caches[key]
    return folder, pickle.loads(pickled)


def _needs_no_arguments(function: Callable[..., object]) -> bool:
    with suppress(TypeError):
        inspect.signature(function).bind()
        return True
    return False


def _track(pmu: PmuFixture, sources: Sequence[Any], arguments: Arguments) -> None:
    __tracebackhide__ = True
    value = sources[0](*arguments[0])
    if value != value:
        pytest.skip("it returned NaN")
    pmu.record("value", value)


def _time_raw(regions: Regions, sources: Sequence[Any], arguments: Arguments) -> None:
    __tracebackhide__ = True
    code = sources[0](*arguments[0])
    source, setup = map(textwrap.dedent, code if isinstance(code, tuple) else (code, ""))
    variables = {str(name): str(value) for name, value in attribute(sources, "env", {}).items()}
    measure_statement(regions, _REGION, Statement(source, setup, variables=variables))
