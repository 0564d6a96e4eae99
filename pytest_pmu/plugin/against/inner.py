"""The plugin that turns the user's command line, run in the checkout, into a recording.

PYTEST_DONT_REWRITE
"""

import json
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_pmu.against import recording
from pytest_pmu.against.recording import Selection
from pytest_pmu.against.unchanged_tests import is_unchanged
from pytest_pmu.plugin import link
from pytest_pmu.plugin.against.surroundings import measure_in_checkout
from pytest_pmu.plugin.identity import project_root, test_id
from pytest_pmu.plugin.overrides import override_options
from pytest_pmu.plugin.reports import one_line, type_and_place
from pytest_pmu.redaction import redacted

_OVERRIDDEN_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("pmu_against", "pmu_install", "pmu_report", "htmlpath", "reruns"), None),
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
    folder = Path(os.environ[recording.FOLDER_VARIABLE])
    override_options(config, {**_OVERRIDDEN_OPTIONS, "pmu_record": os.fspath(folder / recording.SESSION)})
    config.option.collectonly = _selection(folder).collect_only
    _widen_arguments(config)
    measure_in_checkout(config, folder.parent, from_outside=False)
    config.pluginmanager.register(_Selector(config, folder))
    if not hasattr(config, "workerinput"):
        config.option.basetemp = os.fspath(folder / "tmp")
        config.pluginmanager.register(_ProgressWriter(config, folder))
    return (yield)


def _selection(folder: Path) -> Selection:
    return Selection(**json.loads((folder / recording.SELECTION).read_bytes()))


def _widen_arguments(config: pytest.Config) -> None:
    """pytest would run nothing at all if one named test were in a module that cannot be imported here."""
    parts = [argument.partition("::") for argument in config.args]
    named = [(config.invocation_params.dir / path, name) for path, _, name in parts]
    if any(name for _, name in named) and all(path.exists() for path, _ in named):
        config.stash[_NAMED_TESTS] = [(path.resolve(), name) for path, name in named]
        config.args = list(dict.fromkeys(path for path, _, _ in parts))


class _Selector:
    """Writes down the measured tests of each file, and runs only those that are asked for."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._collected: dict[str, list[str]] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed and report.nodeid.endswith(".py"):
            self._collected.setdefault(_id_of(report, self._config), [])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        before = list(items)
        yield
        config, root = self._config, project_root(self._config)
        everything = config.getoption("pmu_all") or config.getini("pmu_all")
        ids = {item: test_id(item, root) for item in before if everything or item.get_closest_marker("pmu")}
        for test in ids.values():
            self._collected.setdefault(test.partition("::")[0], []).append(test)
        selection = _selection(self._folder)
        skip = set(ids.values() if selection.collect_only else selection.skip)

        def is_wanted(item: pytest.Item) -> bool:
            todays = selection.only_if_unchanged.get(os.fspath(item.path))
            return ids[item] not in skip and (not todays or is_unchanged(item.path, Path(todays), ids[item]))

        items[:] = [item for item in items if item in ids and _is_named(item) and is_wanted(item)]
        with (self._folder / recording.COLLECTED).open(
            "ab", buffering=0
        ) as lines:  # xdist's workers share it
            lines.write(json.dumps(self._collected).encode() + b"\n")


def _is_named(item: pytest.Item) -> bool:
    named = item.config.stash.get(_NAMED_TESTS, None)
    own = item.nodeid.partition("::")[2]
    return named is None or any(
        item.path.resolve().is_relative_to(path)
        and (name in ("", own) or own.startswith((f"{name}[", f"{name}::")))
        for path, name in named
    )


class _ProgressWriter:
    """A line for each test that has ended: its id, what went wrong, and that exception's type and place."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder

    def pytest_sessionfinish(self) -> None:
        (self._folder / recording.FINISHED).touch()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write(report, _id_of(report, self._config))

    # A wrapper, since the controller takes the update off the report.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if report.when == "call" or (report.when == "setup" and not report.passed):
            sent = getattr(report, link.REPORT_ATTRIBUTE, None)
            self._write(report, link.Update.of(sent).test if sent else _id_of(report, self._config))
        return (yield)

    def _write(self, report: pytest.CollectReport | pytest.TestReport, test: str) -> None:
        measured = any(name.startswith("pmu.") for name, _ in getattr(report, "user_properties", ()))
        error = "" if report.passed or measured else one_line(report)
        with (self._folder / recording.PROGRESS).open("a", encoding="utf-8") as lines:
            lines.write(json.dumps([test, error, type_and_place(report)]) + "\n")


def _id_of(report: pytest.CollectReport | pytest.TestReport, config: pytest.Config) -> str:
    """pytest's ids start at its rootdir, and ours at the project's root."""
    path, colons, name = report.nodeid.partition("::")
    return os.path.relpath(config.rootpath / path, project_root(config)) + colons + redacted(name)
