"""Reading and checking the run's settings. An option beats its ini key."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_pmu.backends.choice import CHOICES
from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.events.extras import TOLERANCES, checked_names
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.measure import values
from pytest_pmu.measure.settings import Settings
from pytest_pmu.metrics.definitions import formulas_in
from pytest_pmu.plugin.identity import project_root

_T = TypeVar("_T")
_UNAVAILABLE = ("skip", "warn", "fail")


class _Options:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def option(self, name: str) -> Any:
        return self._config.getoption(f"pmu_{name}", None)

    def ini(self, name: str) -> Any:
        try:
            return self._config.getini(f"pmu_{name}")
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise SpecError(f"the setting pmu_{name} has the wrong form: {error}") from None

    def get(self, name: str, check: Callable[[str, Any], _T], default: _T) -> _T:
        if (value := self.option(name)) is not None:
            return check(f"--pmu-{name.replace('_', '-')}", value)
        value = self.ini(name)
        return default if value is None else check(f"pmu_{name}", value)

    def typed_path(self, text: str) -> Path:
        return self._config.invocation_params.dir / os.path.expanduser(text)

    def ini_path(self, text: str) -> Path:
        inipath = self._config.inipath
        return inipath.parent / os.path.expanduser(text) if inipath else self.typed_path(text)


def read_settings(config: pytest.Config) -> Settings:
    options, root = _Options(config), project_root(config)
    record, compare = options.option("record"), options.option("compare")
    if (against := options.option("against")) is not None and compare is not None:
        raise SpecError("--pmu-against and --pmu-compare each name a baseline. Give one of them.")
    storage, tables = options.ini("storage"), options.ini("tables")
    reports = [*map(options.typed_path, options.option("report") or ())]
    # Nobody reads the skips of a job that passed.
    if_unavailable = "skip" if os.environ.get("CI", "").lower() in ("", "0", "false") else "fail"
    return Settings(
        root=root,
        storage=options.ini_path(storage) if storage else root / ".pmu",
        record=record is not None,
        record_to=options.typed_path(record) if record else None,
        compare=compare is not None or against is not None,
        compare_to=options.typed_path(compare) if compare else None,
        against=against,
        reports=tuple(reports or map(options.ini_path, options.ini("report") or ())),
        tolerances=_tolerances(options),
        events=options.get("events", values.texts, ()),
        also=options.get("also", lambda name, value: checked_names(name, [value]), tuple(TOLERANCES)),
        formulas=_formulas(config, options),
        tables=options.ini_path(tables) if tables else None,
        backend=options.get("backend", lambda name, value: values.one_of(name, value, CHOICES), "auto"),
        rounds=options.get("rounds", lambda name, value: values.whole_number(name, value, 1), None),
        warmup=options.get("warmup", lambda name, value: values.whole_number(name, value, 0), None),
        max_time=options.get("max_time", values.seconds, 10.0),
        timeout=options.get("timeout", values.seconds, None),
        affinity=options.get("affinity", values.cpus, None),
        sample=options.get("sample", _sample, None) or False,
        everything=options.get("all", values.switch, False),
        select=options.get("select", partial(values.one_of, choices=("changed", "all")), "changed"),
        strict=options.get("strict", values.switch, False),
        disabled=bool(options.option("disable")),
        runs_tests=not any(
            config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan")
        ),
        isolate=options.get("isolate", values.switch, True),
        unavailable=options.get("unavailable", partial(values.one_of, choices=_UNAVAILABLE), if_unavailable),
        compression_level=options.get("compression_level", _compression_level, None),
    )


def _tolerances(options: _Options) -> tuple[str, ...]:
    settings = (*(options.ini("tolerance") or ()), *(options.option("tolerance") or ()))
    for setting in settings:
        parse_tolerance(setting)
    return settings


def _formulas(config: pytest.Config, options: _Options) -> dict[str, str]:
    formulas: dict[str, str] = {}
    for added in reversed(config.hook.pytest_pmu_metrics(config=config)):
        if not isinstance(added, Mapping):
            raise PmuError(f"pytest_pmu_metrics must return a dict of names and formulas, not {added!r:.80}.")
        formulas.update(added)
    return formulas | formulas_in(options.ini("metrics") or (), "pmu_metrics")


def _sample(_name: str, value: str) -> str | bool:
    return {"": True, "true": True, "false": False}.get(value.strip().lower(), value)


def _compression_level(name: str, value: int) -> int | None:
    from pytest_pmu.sessions.writer import LEVELS

    if value not in LEVELS:
        raise SpecError(f"{name} must be from {min(LEVELS)} to {max(LEVELS)}, not {value}.")
    return value
