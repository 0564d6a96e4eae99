"""The run's settings: each option over its ini key, checked before any test runs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_pmu.backends.choice import CHOICES
from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.definitions import formulas_in
from pytest_pmu.plugin import values
from pytest_pmu.plugin.identity import project_root

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    storage: Path
    record: bool
    record_to: Path | None
    compare: bool
    compare_to: Path | None
    against: str | None
    build: str | None
    reports: tuple[Path, ...]
    tolerances: tuple[str, ...]
    events: tuple[str, ...]
    formulas: Mapping[str, str]
    tables: Path | None
    backend: str
    rounds: int | None
    warmup: int | None
    max_time: float
    timeout: float
    affinity: tuple[int, ...] | None
    sample: str | bool
    everything: bool
    strict: bool
    disabled: bool
    runs_tests: bool
    """False under --collect-only and the like."""
    isolate: bool
    unavailable: str
    compression_level: int | None

    @property
    def steady(self) -> bool:
        """The figures are kept or compared, and so must repeat."""
        return self.record or self.compare


def catalog_for(tables: Path | None, formulas: Mapping[str, str]) -> MetricCatalog:
    return MetricCatalog(EventCatalog(tables), formulas)


class _Source:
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
    source, root = _Source(config), project_root(config)
    record, compare = source.option("record"), source.option("compare")
    if (against := source.option("against")) is not None and compare is not None:
        raise SpecError("--pmu-against and --pmu-compare each name a baseline. Give one of them.")
    storage, tables = source.ini("storage"), source.ini("tables")
    reports = [*map(source.typed_path, source.option("report") or ())]
    return Settings(
        root=root,
        storage=source.ini_path(storage) if storage else root / ".pmu",
        record=record is not None,
        record_to=source.typed_path(record) if record else None,
        compare=compare is not None or against is not None,
        compare_to=source.typed_path(compare) if compare else None,
        against=against,
        build=source.option("build") or source.ini("build"),
        reports=tuple(reports or map(source.ini_path, source.ini("report") or ())),
        tolerances=_tolerances(source),
        events=source.get("events", values.texts, ()),
        formulas=_formulas(config, source),
        tables=source.ini_path(tables) if tables else None,
        backend=source.get("backend", lambda name, value: values.one_of(name, value, CHOICES), "auto"),
        rounds=source.get("rounds", lambda name, value: values.whole_number(name, value, 1), None),
        warmup=source.get("warmup", lambda name, value: values.whole_number(name, value, 0), None),
        max_time=source.get("max_time", values.seconds, 10.0),
        timeout=source.get("timeout", values.seconds, 600.0),
        affinity=source.get("affinity", values.cpus, None),
        sample=source.get("sample", _sample, None) or False,
        everything=source.get("all", values.switch, False),
        strict=source.get("strict", values.switch, False),
        disabled=bool(source.option("disable")),
        runs_tests=not any(
            config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan")
        ),
        isolate=source.get("isolate", values.switch, True),
        unavailable=source.get(
            "unavailable", lambda n, v: values.one_of(n, v, ("skip", "warn", "fail")), "skip"
        ),
        compression_level=source.get("compression_level", _compression_level, None),
    )


def _tolerances(source: _Source) -> tuple[str, ...]:
    settings = (*(source.ini("tolerance") or ()), *(source.option("tolerance") or ()))
    for setting in settings:
        parse_tolerance(setting)
    return settings


def _formulas(config: pytest.Config, source: _Source) -> dict[str, str]:
    formulas: dict[str, str] = {}
    for added in reversed(config.hook.pytest_pmu_metrics(config=config)):
        if not isinstance(added, Mapping):
            raise PmuError(f"pytest_pmu_metrics must return a dict of names and formulas, not {added!r:.80}.")
        formulas.update(added)
    return formulas | formulas_in(source.ini("metrics") or (), "pmu_metrics")


def _sample(_name: str, value: str) -> str | bool:
    return {"": True, "true": True, "false": False}.get(value.strip().lower(), value)


def _compression_level(name: str, value: int) -> int | None:
    from pytest_pmu.sessions.writer import LEVELS

    if value not in LEVELS:
        raise SpecError(f"{name} must be from {min(LEVELS)} to {max(LEVELS)}, not {value}.")
    return value
