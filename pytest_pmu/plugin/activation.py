"""Bringing in the plugin's parts, once it is clear that the run measures something."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from pytest_pmu import greenlets, unpatched
from pytest_pmu.errors import PmuError
from pytest_pmu.gate.compare import by_test
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Session
from pytest_pmu.plugin import link
from pytest_pmu.plugin.acceptances import read_acceptances
from pytest_pmu.plugin.baseline import Baseline, root_near
from pytest_pmu.plugin.controller import Controller
from pytest_pmu.plugin.dispatch import Dispatcher
from pytest_pmu.plugin.executors import Workers
from pytest_pmu.plugin.gating import Gating, results_in
from pytest_pmu.plugin.identity import is_anchored
from pytest_pmu.plugin.options import read_settings
from pytest_pmu.redaction import redacted


def activate(config: pytest.Config) -> None:
    plugins = config.pluginmanager
    if plugins.has_plugin("pmu-dispatch") or plugins.has_plugin("pmu-disabled"):
        return
    try:
        settings = read_settings(config)
        if config.getoption("pmu_install") and settings.against is None:
            raise PmuError("--pmu-install needs --pmu-against. Without it, tests run with what is installed.")
        if settings.disabled:
            _disable(config, settings)
        else:
            _enable(config, settings)
    except PmuError as error:
        raise pytest.UsageError(redacted(str(error))) from None


def _disable(config: pytest.Config, settings: Settings) -> None:
    from pytest_pmu.plugin.disabled import Disabled

    config.pluginmanager.register(Disabled(settings), "pmu-disabled")
    # A run that was to record or compare must not pass as if it had.
    if (settings.steady or settings.reports) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(config, settings, None), "pmu-controller")


def _enable(config: pytest.Config, settings: Settings) -> None:
    plugins, catalog = config.pluginmanager, settings.catalog()
    catalog.request(settings.events, list(settings.formulas))
    if isinstance(settings.sample, str):
        catalog.events.parse(settings.sample)
    _pass_on_patches(config)
    # pytest-testmon leaves out the tests that passed on the same code, and so all of a second attempt.
    if settings.steady and (testmon := getattr(config, "testmon_config", None)):
        testmon.select = False
    if hasattr(config, "workerinput"):
        settings = replace(settings, root=Path(config.workerinput.get(link.ROOT_KEY, settings.root)))
        dispatcher = Dispatcher(settings, catalog, Workers(config, settings), {})
        dispatcher.judged = partial(results_in, config.workerinput.get(link.RESULTS_KEY))
        plugins.register(dispatcher, "pmu-dispatch")
        return
    stored, path = _stored_baseline(settings)
    if path and not is_anchored(config):
        settings = replace(settings, root=root_near(settings.root, stored))
    workers = Workers(config, settings)
    baseline = _revision(config, settings, workers) or Baseline(stored, workers, path)
    commit = baseline.session.revision.get("commit")
    baseline.acceptances = read_acceptances(config, settings, commit if isinstance(commit, str) else None)
    controller = Controller(config, settings, baseline if settings.compare else None)
    dispatcher = Dispatcher(settings, catalog, workers, by_test(stored.measurements))
    plugins.register(controller, "pmu-controller")
    plugins.register(dispatcher, "pmu-dispatch")
    if settings.steady and settings.runs_tests:
        plugins.register(Gating(settings, baseline, workers, dispatcher, controller), "pmu-gating")


def _pass_on_patches(config: pytest.Config) -> None:
    """A patch from before pytest started would be missing in a worker, as it is in those of xdist."""
    if unpatched.patched_at_start and not config.pluginmanager.has_plugin("dsession"):
        patch = pytest.MonkeyPatch()
        patch.setenv(greenlets.VARIABLE, unpatched.patched_at_start)
        config.add_cleanup(patch.undo)


def _stored_baseline(settings: Settings) -> tuple[Session, Path | None]:
    if not settings.compare or settings.against is not None:
        return Session({}), None
    from pytest_pmu.sessions.keeping import as_baseline
    from pytest_pmu.sessions.reader import read_session
    from pytest_pmu.sessions.storage import newest_passed

    path = settings.compare_to or newest_passed(settings.storage)
    return as_baseline(read_session(path)), path


def _revision(config: pytest.Config, settings: Settings, workers: Workers) -> Baseline | None:
    if settings.against is None or not settings.runs_tests:
        return None
    if os.name != "posix":
        raise PmuError("--pmu-against needs Linux or macOS. Here, use --pmu-record and --pmu-compare.")
    from pytest_pmu.plugin.against.revision import RevisionBaseline

    return RevisionBaseline(config, settings, workers, settings.against)
