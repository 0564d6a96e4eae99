"""Bringing in the plugin's parts, once it is clear that the run measures something."""

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.plugin.baseline import find_baseline
from pytest_pmu.plugin.dispatch import Dispatcher
from pytest_pmu.plugin.link import WorkerResults
from pytest_pmu.plugin.recorder import Recorder
from pytest_pmu.plugin.settings import catalog_for, read_settings


def activate(config: pytest.Config) -> None:
    plugins = config.pluginmanager
    if plugins.has_plugin("pmu-dispatch"):
        return
    try:
        settings = read_settings(config)
        catalog = catalog_for(settings.tables, settings.formulas)
        catalog.request(settings.events, list(settings.formulas))
        if isinstance(settings.sample, str):
            catalog.events.parse(settings.sample)
        baseline = find_baseline(config, settings)
        # Under xdist only the controller writes.
        recorder = None if hasattr(config, "workerinput") else Recorder(config, settings, catalog, baseline)
    except PmuError as error:
        raise pytest.UsageError(str(error)) from None
    if recorder:
        plugins.register(recorder, "pmu-recorder")
        if plugins.has_plugin("dsession"):
            plugins.register(WorkerResults(recorder), "pmu-workers")
    plugins.register(Dispatcher(config, settings, catalog, baseline, recorder), "pmu-dispatch")
