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


@dataclass(frozen=True, slots=True)
class DirectCall:
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    parameters: frozenset[str]
    standalone: bool
    """It uses no wider fixture either, and so can be called at any later time."""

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
        return cls(item.obj, {name: item.funcargs[name] for name in names}, parameters, not scopes)

    def run(self, regions: Regions, fresh: Mapping[str, Any]) -> str | None:
        """Run the test on fresh parameters, and say why it failed if it did."""
        replaced = {name: fresh[name] for name in self.parameters & self.arguments.keys() & fresh.keys()}
        return failure_in(partial(measured(self.function, regions), **{**self.arguments, **replaced}))


def project_hooks_each_run(config: pytest.Config) -> bool:
    """A conftest.py may prepare each run in a hook, as a fixture would."""
    implementations = (each for name in _PHASE_HOOKS for each in getattr(config.hook, name).get_hookimpls())
    return any(each.plugin_name.endswith("conftest.py") for each in implementations)
