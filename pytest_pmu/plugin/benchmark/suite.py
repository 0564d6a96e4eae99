"""The plugin that finds a suite's benchmarks and gives them their fixtures."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.plugin.benchmark import options, originals

if TYPE_CHECKING:
    from pytest_pmu.plugin.benchmark.fixture import BenchmarkFixture
    from pytest_pmu.plugin.fixture import PmuFixture

# The names of both the markers and the fixtures.
_NAMES = ("benchmark", "codspeed_benchmark")


def pytest_configure(config: pytest.Config) -> None:
    for name in _NAMES:
        config.addinivalue_line("markers", f"{name}: measured by pytest-pmu, as --pmu-benchmark is given")
    originals.declare_hooks(config)
    options.overrule_defaults(config)


def pytest_report_header(config: pytest.Config) -> list[str]:
    flags = options.without_effect(config)
    return [f"pmu: no effect under --pmu-benchmark: {', '.join(flags)}"] if flags else []


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, object, object]:
    _mark_benchmarks(config, items)  # before `-m pmu` selects
    result = yield
    _mark_benchmarks(config, items)  # a conftest file may have marked more
    if options.only_benchmarks(config):
        config.hook.pytest_deselected(items=[item for item in items if not item.get_closest_marker("pmu")])
        items[:] = [item for item in items if item.get_closest_marker("pmu")]
    return result


def _mark_benchmarks(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in filter(_is_benchmark, items):
        if config.option.benchmark_skip:
            item.add_marker(pytest.mark.skip(reason="--benchmark-skip is given"))
        elif not item.get_closest_marker("pmu"):
            item.add_marker("pmu")


def _is_benchmark(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    return any(name in fixtures or item.get_closest_marker(name) for name in _NAMES)


def _serve(request: pytest.FixtureRequest, pmu: PmuFixture) -> Generator[BenchmarkFixture]:
    """Counts a callable: `benchmark(fn, *args)` or `benchmark.pedantic(fn, ...)`."""
    from pytest_pmu.plugin.benchmark.fixture import BenchmarkFixture

    with pytest.MonkeyPatch.context() as patches:
        yield BenchmarkFixture(request.node, patches)


# Neither asks for the other: a suite may define either in terms of the other.
benchmark = pytest.fixture(_serve, name="benchmark")
codspeed_benchmark = pytest.fixture(_serve, name="codspeed_benchmark")


@pytest.fixture
def benchmark_weave(benchmark: BenchmarkFixture) -> Callable[..., None]:
    """The same as `benchmark.weave`."""
    return benchmark.weave
