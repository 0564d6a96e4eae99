"""Every use of pytest's private API. CI tests them on the oldest and the newest pytest."""

import os
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import pytest
from _pytest import runner, skipping

# What is needed beside the attributes of single objects, which fail where they are used.
_NEEDED = (
    "_pytest.runner:runtestprotocol",
    "_pytest.runner:pytest_runtest_protocol",
    "_pytest.runner:SetupState.teardown_exact",
    "_pytest.capture:CaptureManager.resume_global_capture",
    "_pytest.capture:CaptureManager.read_global_capture",
    "_pytest.capture:CaptureManager.global_and_fixture_disabled",
    "_pytest.skipping:evaluate_skip_marks",
    "pytest:Function._initrequest",
    "pluggy:HookCaller._hookexec",
)


def prepare(config: pytest.Config) -> None:
    """Refuse a pytest that lacks what is needed, before any test runs."""
    for name in _NEEDED:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise _misfit(name) from None
    # pytest would parse each of our modules anew to rewrite asserts, where it cannot cache the result.
    getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("pytest_pmu")


def _misfit(name: object) -> pytest.UsageError:
    return pytest.UsageError(
        f"this version of pytest-pmu cannot measure on pytest {pytest.__version__}, which lacks {name}. "
        "Upgrade pytest-pmu, or install an earlier pytest."
    )


def _attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise _misfit(f"{type(owner).__name__}.{name}") from None


def skip_at_test(message: str) -> BaseException:
    """The exception for a skip that is reported at the test's own line."""
    return pytest.skip.Exception(message, _use_item_location=True)


def run_reported(item: pytest.Item, following: pytest.Item | None) -> bool:
    """pytest's own protocol, past the plugins that would take its place."""
    return runner.pytest_runtest_protocol(item, following)


def run_unreported(item: pytest.Item) -> list[pytest.TestReport]:
    """Set up, call and tear down, leaving the fixtures of wider scopes alive."""
    # The real next item might rebuild module fixtures, and the item itself raises KeyError.
    reports = runner.runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    if isinstance(item, pytest.Function):
        item._initrequest()  # plugins expect `funcargs` in the reported run that follows
    return reports


def is_skipped(item: pytest.Item) -> bool:
    """By a mark."""
    with suppress(Exception, pytest.fail.Exception):  # a bad condition fails the test when it runs
        return skipping.evaluate_skip_marks(item) is not None
    return False


def fixture_definitions(item: pytest.Function) -> dict[str, Any]:
    """Of the fixtures that are known before it runs, in the order of their set-up."""
    definitions = _attribute(item, "_fixtureinfo").name2fixturedefs
    found: dict[str, Any] = {}
    seen = set()

    def add(name: str) -> None:
        if name not in seen and definitions.get(name):
            seen.add(name)
            for needed in definitions[name][-1].argnames:
                add(needed)
            found[name] = definitions[name][-1]

    for name in item.fixturenames:
        add(name)
    return found


def set_up_fixtures(item: Any, names: Sequence[str]) -> None:
    """Only these, which then stay alive with the item's module. pytest keeps an error for the test itself."""
    state = _attribute(item.session, "_setupstate")
    capture = item.config.pluginmanager.getplugin("capturemanager")

    def set_up() -> None:
        for name in names:
            item._request.getfixturevalue(name)

    vars(item).update(setup=set_up, teardown=tuple)
    if capture:
        capture.resume_global_capture()  # what they print stays there, for the report of the test's set-up
    try:
        with suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
            state.setup(item)
        state.teardown_exact(item.getparent(pytest.Module))
    finally:
        if capture:
            capture.suspend_global_capture()
    del item.setup, item.teardown
    item._initrequest()
    forget_run(item)


def tear_down(session: pytest.Session, keep_for: pytest.Item | None) -> None:
    """End the fixtures that `keep_for` does not share."""
    _attribute(session, "_setupstate").teardown_exact(keep_for)


def disown_fixtures(session: pytest.Session) -> None:
    """In a fork: the fixtures that are alive can be used, and are the parent's to tear down."""
    for finalizers, _ in _attribute(_attribute(session, "_setupstate"), "stack").values():
        finalizers.clear()
    # Held, since a context manager that is collected may yet run its exit.
    session.stash[pytest.StashKey[object]()] = _attribute(session.config, "_cleanup_stack").pop_all()


def clean_up(config: pytest.Config) -> None:
    """Call what `add_cleanup` has been given in this fork."""
    _attribute(config, "_cleanup_stack").close()


def tear_down_quietly(
    session: pytest.Session, keep_for: pytest.Item | None
) -> tuple[pytest.CallInfo[None], tuple[tuple[str, str], ...]]:
    """The same outside a test's phases: how it went, and what it printed."""
    with captured_output(session.config) as streams:
        stops = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(lambda: tear_down(session, keep_for), "teardown", stops)
    return call, tuple((f"Captured {stream} teardown", text) for stream, text in streams.items() if text)


def forget_run(item: pytest.Item) -> None:
    """Drop what a run left on its item, so that the next has a fresh instance and its own output."""
    _attribute(item, "_report_sections").clear()
    if isinstance(item, pytest.Function) and item.cls is not None:
        item.__dict__.pop("_instance", None)
        item._obj = None


def own_parameters(item: pytest.Item) -> tuple[dict[str, Any], list[str]]:
    """The item's parameters, and the names of those whose replacement rebuilds no wider fixture."""
    if (callspec := getattr(item, "callspec", None)) is None:
        return {}, []
    scopes = _attribute(callspec, "_arg2scope")
    return callspec.params, [name for name in callspec.params if scopes[name].value == "function"]


def parameters_and_fixture_scopes(item: pytest.Function) -> tuple[frozenset[str], dict[str, str]]:
    """The test's plain parameters, and the scope of each fixture that it has used, even dynamically."""
    definitions = _attribute(_attribute(item, "_request"), "_fixture_defs")
    parameters = frozenset(
        n for n, d in definitions.items() if d.func.__name__ == "get_direct_param_fixture_func"
    )
    return parameters, {name: each.scope for name, each in definitions.items() if name not in parameters}


def argument_names(item: pytest.Function) -> tuple[str, ...]:
    return tuple(_attribute(item, "_fixtureinfo").argnames)


@contextmanager
def diverted_reports(hook: Any) -> Iterator[list[Any]]:
    """Keep the reports that are given to a hook, as by subtests, from every other plugin."""
    original, sink = hook._hookexec, []

    def keep(_name: str, _impls: object, arguments: dict[str, Any], _firstresult: bool) -> list[object]:
        sink.append(arguments["report"])
        return []

    hook._hookexec = keep
    try:
        yield sink
    finally:
        hook._hookexec = original


@contextmanager
def captured_output(config: pytest.Config) -> Iterator[dict[str, str]]:
    """Capture output outside a test's phases. Afterwards the dict has the text of each stream."""
    manager: Any = config.pluginmanager.getplugin("capturemanager")
    streams: dict[str, str] = {}
    if manager:
        manager.resume_global_capture()
    try:
        yield streams
    finally:
        if manager:
            manager.suspend_global_capture()
            streams.update(zip(("stdout", "stderr"), manager.read_global_capture(), strict=True))


def capture_into(config: pytest.Config, out: Path, err: Path) -> None:
    """Give names to the files of a capture that has just begun, so that they outlast a crash."""
    manager: Any = config.pluginmanager.getplugin("capturemanager")
    if manager is None or config.known_args_namespace.capture != "fd":
        return
    capture = _attribute(manager, "_global_capturing")
    for stream, path in ((capture.out, out), (capture.err, err)):
        with path.open("w+b") as file:
            os.dup2(file.fileno(), stream.tmpfile.fileno(), inheritable=False)
            os.dup2(file.fileno(), stream.targetfd)


def uncaptured(config: pytest.Config) -> AbstractContextManager[object]:
    manager: Any = config.pluginmanager.getplugin("capturemanager")
    return manager.global_and_fixture_disabled() if manager else nullcontext()


def forget_unittest_errors(item: pytest.Item) -> None:
    """unittest keeps a body's exception to itself, and pytest would report it over any other."""
    vars(item).pop("_excinfo", None)


def silence_terminal(config: pytest.Config) -> None:
    """Other plugins expect a terminal reporter, so it stays, with nowhere to write."""
    if config.pluginmanager.has_plugin("terminalreporter"):
        nowhere = os.open(os.devnull, os.O_WRONLY)  # it stays open, without a ResourceWarning at exit
        config.get_terminal_writer()._file = open(nowhere, "w", encoding="utf-8", closefd=False)  # noqa: SIM115


def rules_out_a_rerun(item: pytest.Item) -> bool:
    """Whether `only_rerun` or `rerun_except` of pytest-rerunfailures does, for its latest run."""
    return any(getattr(item, "_terminal_errors", {}).values())
