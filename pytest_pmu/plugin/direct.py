"""Repeating a test that has nothing to set up by calling it. Under valgrind, pytest's part is the slowest."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from pytest_pmu.measure.regions import Regions, failure_in
from pytest_pmu.plugin import private
from pytest_pmu.plugin.body import measured

_PHASE_HOOKS = (
    "pytest_runtest_setup",
    "pytest_runtest_call",
    "pytest_pyfunc_call",
    "pytest_runtest_teardown",
)
# The packages whose hooks do nothing for a plain function that a repeat would miss.
_KNOWN_PLUGINS = (
    *("_pytest", "pytest_pmu", "anyio", "pytest_asyncio", "pytest_cov", "pytest_rerunfailures"),
    *("pytest_subtests", "pytest_timeout", "_hypothesis_pytestplugin", "xdist"),
)


@dataclass(frozen=True, slots=True)
class DirectCall:
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    parameters: frozenset[str]

    @classmethod
    def of(cls, item: pytest.Item) -> "DirectCall | None":
        """While the item is set up. None if each run needs pytest."""
        if type(item) is not pytest.Function or item.cls or inspect.iscoroutinefunction(item.obj):
            return None
        names = private.argument_names(item)
        parameters, scopes = private.parameters_and_fixture_scopes(item)
        scopes.pop("pmu", None)
        if "function" in scopes.values() or "request" in names:
            return None
        return cls(item.obj, {name: item.funcargs[name] for name in names}, parameters)

    def run(self, regions: Regions, fresh: Mapping[str, Any]) -> str | None:
        """Run the test on fresh parameters, and say why it failed if it did."""
        replaced = {name: fresh[name] for name in self.parameters & self.arguments.keys() & fresh.keys()}
        return failure_in(partial(measured(self.function, regions), **{**self.arguments, **replaced}))


def is_prepared_by_a_hook(item: pytest.Item) -> bool:
    """A conftest.py or a plugin may prepare each run in a hook, as a fixture would."""
    hooks = (each for name in _PHASE_HOOKS for each in getattr(item.ihook, name).get_hookimpls())
    packages = (str(each.function.__module__).partition(".")[0] for each in hooks)
    return any(package not in _KNOWN_PLUGINS for package in packages)
