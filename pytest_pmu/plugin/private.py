"""The private parts of pytest that measuring needs. tox tests them on the oldest and the newest pytest."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import pytest
from _pytest.runner import runtestprotocol


def run_unreported(item: pytest.Item) -> list[pytest.TestReport]:
    """Set up, call and tear down, leaving the fixtures of wider scopes alive."""
    # The real next item might rebuild module fixtures, and the item itself raises KeyError.
    reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    if isinstance(item, pytest.Function):
        item._initrequest()  # plugins expect `funcargs` in the reported run that follows
    return reports


def tear_down(session: pytest.Session, keep_for: pytest.Item | None) -> None:
    """End the fixtures that `keep_for` does not share."""
    session._setupstate.teardown_exact(keep_for)


def forget_run(item: pytest.Item) -> None:
    """Drop what a run left on its item, so that the next has a fresh instance and its own output."""
    item._report_sections.clear()
    if isinstance(item, pytest.Function) and item.cls is not None:
        item.__dict__.pop("_instance", None)
        item._obj = None


def own_parameters(item: pytest.Item) -> tuple[dict[str, Any], list[str]]:
    """The item's parameters, and the names of those whose replacement rebuilds no wider fixture."""
    if (callspec := getattr(item, "callspec", None)) is None:
        return {}, []
    return callspec.params, [
        name for name in callspec.params if callspec._arg2scope[name].value == "function"
    ]


def parameters_and_fixture_scopes(item: pytest.Function) -> tuple[frozenset[str], dict[str, str]]:
    """The test's plain parameters, and the scope of each fixture that it has used, even dynamically."""
    definitions = item._request._fixture_defs
    parameters = frozenset(
        n for n, d in definitions.items() if d.func.__name__ == "get_direct_param_fixture_func"
    )
    return parameters, {name: each.scope for name, each in definitions.items() if name not in parameters}


def argument_names(item: pytest.Function) -> tuple[str, ...]:
    return item._fixtureinfo.argnames


@contextmanager
def diverted_reports(config: pytest.Config, sink: list[pytest.TestReport]) -> Iterator[None]:
    """Keep the reports that subtests log by themselves from every other plugin."""
    hook: Any = config.hook.pytest_runtest_logreport
    original = hook._hookexec

    def keep(_name: str, _impls: object, arguments: dict[str, Any], _firstresult: bool) -> list[object]:
        sink.append(arguments["report"])
        return []

    hook._hookexec = keep
    try:
        yield
    finally:
        hook._hookexec = original


@contextmanager
def captured_output(config: pytest.Config, sections: list[tuple[str, str]], when: str) -> Iterator[None]:
    """Capture output outside a test's phases."""
    manager: Any = config.pluginmanager.getplugin("capturemanager")
    if manager is None:
        yield
        return
    manager.resume_global_capture()
    try:
        yield
    finally:
        manager.suspend_global_capture()
        for stream, text in zip(("stdout", "stderr"), manager.read_global_capture(), strict=True):
            if text:
                sections.append((f"Captured {stream} {when}", text))


def uncaptured(config: pytest.Config) -> AbstractContextManager[object]:
    manager: Any = config.pluginmanager.getplugin("capturemanager")
    return manager.global_and_fixture_disabled() if manager else nullcontext()


def forget_unittest_errors(item: pytest.Item) -> None:
    """unittest keeps a body's exception to itself, and pytest would report it over any other."""
    vars(item).pop("_excinfo", None)


def silence_terminal(config: pytest.Config) -> None:
    """Other plugins expect a terminal reporter, so it stays, with nowhere to write."""
    if config.pluginmanager.has_plugin("terminalreporter"):
        config.get_terminal_writer()._file = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115


def temporary_folder(config: pytest.Config) -> str | None:
    """A new folder inside the one that `tmp_path` uses, and so kept and removed with it."""
    factory = getattr(config, "_tmp_path_factory", None)
    return factory and os.fspath(factory.mktemp("pmu"))
