"""From pytest's items to the tests that are to be measured."""

from collections.abc import Sequence

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.ruling import Policy
from pytest_pmu.measure.plan import Planner
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.measure.routing import Circumstances, route
from pytest_pmu.measure.settings import Settings
from pytest_pmu.measure.tracers import tracer_is_active
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin.identity import parameter_checksum, test_id
from pytest_pmu.plugin.shared_fixtures import shared_fixtures
from pytest_pmu.workers import pinning


def plan_tests(
    items: Sequence[pytest.Item], settings: Settings, catalog: MetricCatalog, baseline: Figures
) -> dict[pytest.Item, PlannedTest | PmuError]:
    """Those of the items that are measured, each with its plan, or with what is wrong with its markers."""
    planner, traced = Planner(settings, catalog), tracer_is_active()
    policy = Policy(settings.strict, "fail" if settings.compare else settings.unavailable)
    planned: dict[pytest.Item, PlannedTest | PmuError] = {}
    for item in items:
        marks = list(item.iter_markers("pmu"))
        if not marks and not (settings.everything and isinstance(item, pytest.Function)):
            continue
        test, config = test_id(item, settings.root), item.config
        debugging = config.getoption("usepdb", False) or config.getoption("trace", False)
        # Both sides of --pmu-against must run alike, and xdist's controller runs no test itself.
        apart = settings.against is not None or config.pluginmanager.has_plugin("dsession")
        in_worker = apart or is_forked(item)
        debugging = debugging or not pinning.can_isolate()
        circumstances = Circumstances(debugging, traced, in_worker, in_turns=bool(settings.against))
        try:
            plan = planner.plan(marks, getattr(item, "function", int), getattr(item, "fixturenames", ()))
            way = route(plan, circumstances, baseline.get(test, ()))
        except PmuError as error:
            planned[item] = error
            continue
        if not (way.isolated or settings.steady):
            planned[item] = PlannedTest(test, way, policy, item.path)
            continue
        planned[item] = PlannedTest(
            test,
            way,
            policy,
            item.path,
            shared_fixtures(item),
            parameter_checksum(item),
            _reruns(item) if settings.steady else 0,
            _xdist_group(item),
        )
    return planned


def is_forked(item: pytest.Item) -> bool:
    """Whether pytest-forked is to give it a process of its own, as a worker does for every test."""
    everything = item.config.getoption("forked", None)  # None without the plugin
    return everything is not None and bool(everything or item.get_closest_marker("forked"))


def _reruns(item: pytest.Item) -> int:
    plugin, marker = item.config.pluginmanager.get_plugin("rerunfailures"), item.get_closest_marker("flaky")
    if plugin is None or (marker and not marker.kwargs.get("condition", True)):
        return 0
    return int(plugin.get_reruns_count(item) or 0)


def _xdist_group(item: pytest.Item) -> str:
    dist, marker = item.config.getoption("dist", None), item.get_closest_marker("xdist_group")
    if dist == "loadgroup" and marker:
        return str(marker.args[0] if marker.args else marker.kwargs.get("name", "default"))
    return str(item.path) if dist in ("loadfile", "loadscope") else ""
