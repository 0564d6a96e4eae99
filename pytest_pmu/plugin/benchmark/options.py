"""The options of pytest-benchmark and CodSpeed, which a suite may have in its addopts."""

import argparse
import os
from typing import Any

import pytest

_SWITCH: dict[str, Any] = {"action": "store_true"}
_BENCHMARK: tuple[tuple[str, dict[str, Any]], ...] = (
    ("autosave disable disable-gc enable only quiet save-data skip verbose", _SWITCH),
    ("compare histogram netrc warmup", {"nargs": "?", "const": True}),
    ("cprofile-dump", {"nargs": "?", "const": True}),
    ("compare-fail", {"nargs": "+"}),
    ("calibration-precision columns confidence cprofile cprofile-loops cprofile-top group-by json", {}),
    ("max-time min-rounds min-time name precision save sort storage time-unit timer warmup-iterations", {}),
)
_OPTIONS = {
    **{f"--benchmark-{name}": form for names, form in _BENCHMARK for name in names.split()},
    **{f"--codspeed-{name}": {} for name in ("max-rounds", "max-time", "mode", "warmup-time")},
    "--codspeed": _SWITCH,
}
# Whoever gave one of these expects a file or a verdict, and must be told that none will come.
_PROMISING = ("autosave", "compare", "compare-fail", "cprofile", "histogram", "json", "save")


def declare_options(parser: pytest.Parser) -> None:
    """Those that no plugin or conftest file has declared."""
    declared = vars(parser.parse_known_args([]))
    group = parser.getgroup("pmu")
    for flag, form in _OPTIONS.items():
        if _destination(flag) not in declared:
            group.addoption(flag, help=argparse.SUPPRESS, **form)


def overrule_defaults(config: pytest.Config) -> None:
    """Projects switch benchmarks off in addopts for everyday runs. --pmu-benchmark asks for them."""
    typed = map(os.fspath, config.invocation_params.args)
    config.option.benchmark_skip = "--benchmark-skip" in typed and not only_benchmarks(config)
    config.option.benchmark_disable = False


def only_benchmarks(config: pytest.Config) -> bool:
    return bool(config.getoption("benchmark_only", False) or config.getoption("codspeed", False))


def without_effect(config: pytest.Config) -> list[str]:
    flags = (f"--benchmark-{name}" for name in _PROMISING)
    return [flag for flag in flags if config.getoption(_destination(flag), None)]


def _destination(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
