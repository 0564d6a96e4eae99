"""The plugin that turns the user's command line, run in the checkout, into a recording.

PYTEST_DONT_REWRITE
"""

import json
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_pmu.against.recording import FINISHED, FOLDER_VARIABLE, PROGRESS, SESSION
from pytest_pmu.plugin import WORKER_PLUGIN
from pytest_pmu.plugin.overrides import override_options
from pytest_pmu.plugin.reports import one_line

_OVERRIDDEN_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("pmu_against", "pmu_report", "htmlpath", "reruns"), None),
    "json_report": False,
    "continue_on_collection_errors": True,
    "color": "no",
}
_NAMED_TESTS = pytest.StashKey[list[tuple[Path, str]]]()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    early_config.known_args_namespace.cov_source = []
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    if not config.pluginmanager.has_plugin(WORKER_PLUGIN):
        folder = Path(os.environ[FOLDER_VARIABLE])
        override_options(config, {**_OVERRIDDEN_OPTIONS, "pmu_record": os.fspath(folder / SESSION)})
        _widen_arguments(config)
        if not hasattr(config, "workerinput"):
            config.option.basetemp = os.fspath(folder / "tmp")
            config.pluginmanager.register(_ProgressWriter(folder))
    return (yield)


def _widen_arguments(config: pytest.Config) -> None:
    """pytest would run nothing at all if one named test were in a module that cannot be imported here."""
    parts = [argument.partition("::") for argument in config.args]
    named = [(config.invocation_params.dir / path, name) for path, _, name in parts]
    if any(name for _, name in named) and all(path.exists() for path, _ in named):
        config.stash[_NAMED_TESTS] = [(path.resolve(), name) for path, name in named]
        config.args = list(dict.fromkeys(path for path, _, _ in parts))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    yield
    everything = config.getoption("pmu_all") or config.getini("pmu_all")
    items[:] = [item for item in items if (everything or item.get_closest_marker("pmu")) and _is_named(item)]


def _is_named(item: pytest.Item) -> bool:
    named = item.config.stash.get(_NAMED_TESTS, None)
    own = item.nodeid.partition("::")[2]
    return named is None or any(
        item.path.resolve().is_relative_to(path)
        and (name in ("", own) or own.startswith((f"{name}[", f"{name}::")))
        for path, name in named
    )


class _ProgressWriter:
    """A line for each test that has ended: its id, and what went wrong."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def pytest_sessionfinish(self) -> None:
        (self._folder / FINISHED).touch()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._write(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or (report.when == "setup" and not report.passed):
            self._write(report)

    def _write(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        measured = any(name.startswith("pmu.") for name, _ in getattr(report, "user_properties", ()))
        error = "" if report.passed or measured else one_line(report)
        with (self._folder / PROGRESS).open("a", encoding="utf-8") as lines:
            lines.write(json.dumps([report.nodeid, error]) + "\n")
