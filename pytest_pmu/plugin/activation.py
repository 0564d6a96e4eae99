"""Bringing in the plugin's parts, once it is clear that the run measures something."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_pmu import greenlets, unpatched
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.settings import Settings
from pytest_pmu.plugin.acceptances import read_acceptances
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.controller import Controller
from pytest_pmu.plugin.disabled import Disabled
from pytest_pmu.plugin.dispatch import Dispatcher
from pytest_pmu.plugin.identity import is_anchored
from pytest_pmu.plugin.link import BASELINE_KEY
from pytest_pmu.plugin.options import read_settings
from pytest_pmu.plugin.packages import PACKAGES, Packages
from pytest_pmu.plugin.progress import PLUGIN, Progress
from pytest_pmu.redaction import redacted
from pytest_pmu.room import explained
from pytest_pmu.sessions.packages import packages_of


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
            return
        catalog = settings.catalog()
        catalog.request(settings.events, list(settings.formulas))
        if isinstance(settings.sample, str):
            catalog.events.parse(settings.sample)
        _pass_on_patches(config)
        acceptances = read_acceptances(config, settings)
        progress = Progress(config, everything=settings.everything)
        with progress.following_baseline() if settings.against else nullcontext():
            baseline = _find_baseline(config, settings)
        if baseline:
            baseline.accept(acceptances)
        if baseline and not is_anchored(config):
            settings = replace(settings, root=baseline.root_near(settings.root))
        controller = None if hasattr(config, "workerinput") else Controller(config, settings, baseline)
    except PmuError as error:
        raise pytest.UsageError(redacted(str(error))) from None
    plugins.register(progress, PLUGIN)
    if settings.steady:
        config.stash[PACKAGES] = Packages(config, packages_of(baseline.session) if baseline else {})
        plugins.register(config.stash[PACKAGES], "pmu-packages")
    if controller:
        plugins.register(controller, "pmu-controller")
    plugins.register(Dispatcher(config, settings, catalog, baseline, controller), "pmu-dispatch")


def _disable(config: pytest.Config, settings: Settings) -> None:
    config.pluginmanager.register(Disabled(settings), "pmu-disabled")
    # A run that was to record or compare must not pass as if it had.
    if (settings.steady or settings.reports) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(config, settings, None), "pmu-controller")


def _pass_on_patches(config: pytest.Config) -> None:
    """A patch from before pytest started would be missing in a worker, as it is in those of xdist."""
    if unpatched.patched_at_start and not config.pluginmanager.has_plugin("dsession"):
        patch = pytest.MonkeyPatch()
        patch.setenv(greenlets.VARIABLE, unpatched.patched_at_start)
        config.add_cleanup(patch.undo)


def _find_baseline(config: pytest.Config, settings: Settings) -> Baseline | None:
    if not settings.compare:
        return None
    if settings.against is not None and not hasattr(config, "workerinput"):
        return _revision(config, settings, settings.against)
    from pytest_pmu.sessions.reader import read_session
    from pytest_pmu.sessions.storage import newest_passed

    # The controller's choice holds for its workers, whatever has been saved since.
    chosen = getattr(config, "workerinput", {}).get(BASELINE_KEY)
    if settings.against is not None:
        if not chosen:
            return None
        from pytest_pmu.plugin.against.surroundings import measure_in_checkout

        measure_in_checkout(config, Path(chosen).parent, from_outside=True)
    path = Path(chosen) if chosen else settings.compare_to or newest_passed(settings.storage)
    return Baseline(path, read_session(path))


def _revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline | None:
    if not settings.runs_tests:
        return None
    if os.name != "posix":
        raise PmuError("--pmu-against needs Linux or macOS. Here, use --pmu-record and --pmu-compare.")
    from pytest_pmu.plugin.against.revision import measure_revision

    try:
        return measure_revision(config, settings, ref)
    except (PmuError, OSError) as error:
        raise PmuError(explained(error)) from None
