"""The two plugins whose place we take: silenced where they are loaded, stood in for where they are not."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any

import pytest

_PLUGINS = ("pytest_benchmark.plugin", "pytest_codspeed.plugin")
# Where suites import the fixture's type from, for their annotations.
_MODULES = {"pytest_benchmark": ("fixture", "plugin"), "pytest_codspeed": ("plugin",)}
# What suites ask the plugin manager for: the entry points, and the objects that those plugins register.
_NAMES = ("benchmark", "codspeed", "pytest-benchmark", "codspeed_plugin", *_PLUGINS)
_VERSION = "5.1.0"  # of both, for `importorskip`
_HOOKS = (
    "compare_machine_info",
    "generate_commit_info",
    "generate_json",
    "generate_machine_info",
    "group_stats",
    "scale_unit",
    "update_commit_info",
    "update_json",
    "update_machine_info",
)


def retire(plugins: pytest.PytestPluginManager) -> None:
    """Their options stay declared, but their hooks would time, skip or reject what we measure."""
    for name in _PLUGINS:
        if (module := sys.modules.get(name)) and plugins.is_registered(module):
            plugins.unregister(module)


class _StandIn:
    """What suites read of those plugins: benchmarks do run, and there are no timings."""

    is_codspeed_enabled = True
    disabled = skip = False
    benchmarks = ()


def provide_plugins(config: pytest.Config) -> None:
    """A suite may collect its benchmarks only if it finds one of those plugins."""
    for name in _NAMES:
        config.pluginmanager.unblock(name)  # `-p no:benchmark` is for everyday runs
        if not config.pluginmanager.has_plugin(name):
            config.pluginmanager.register(_StandIn(), name)
    vars(config).setdefault("_benchmarksession", _StandIn())


def provide_modules(config: pytest.Config) -> None:
    added: list[str] = []
    for package, members in _MODULES.items():
        if package in sys.modules or find_spec(package):
            continue
        for name in (package, *(f"{package}.{member}" for member in members)):
            module = module_from_spec(ModuleSpec(name, None, is_package=name == package))
            vars(module).update(__doc__="A stand-in. PYTEST_DONT_REWRITE", __getattr__=_member)
            vars(module).update(__version__=_VERSION)
            sys.modules[name] = module
            added.append(name)
        vars(sys.modules[package]).update({member: sys.modules[f"{package}.{member}"] for member in members})

    def withdraw() -> None:
        for name in added:
            sys.modules.pop(name, None)

    config.add_cleanup(withdraw)


def _member(name: str) -> object:
    if name == "BenchmarkFixture":
        return import_module("pytest_pmu").BenchmarkFixture
    raise AttributeError(f"--pmu-benchmark does not stand in for {name!r}. Install the plugin that has it.")


def _any_hook(
    config: Any,
    benchmarks: Any,
    benchmarksession: Any,
    best: Any,
    commit_info: Any,
    compared_benchmark: Any,
    group_by: Any,
    include_data: Any,
    machine_info: Any,
    output_json: Any,
    sort: Any,
    unit: Any,
    worst: Any,
) -> None:
    """Every argument that one of pytest-benchmark's hooks takes. It is never called."""


def declare_hooks(config: pytest.Config) -> None:
    """pytest refuses a conftest file that implements a hook which nobody has declared."""
    names = (f"pytest_benchmark_{hook}" for hook in _HOOKS)
    missing = [name for name in names if not getattr(getattr(config.hook, name, None), "spec", None)]
    if missing:
        specifications = type("BenchmarkHooks", (), dict.fromkeys(missing, staticmethod(_any_hook)))
        config.pluginmanager.add_hookspecs(specifications)
