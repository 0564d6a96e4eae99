"""The hooks that a conftest.py or another plugin may implement."""

from collections.abc import Mapping
from typing import Any

import pytest


def pytest_pmu_metrics(config: pytest.Config) -> Mapping[str, str] | None:
    """Return metrics, as names and formulas. The ini file's and a marker's beat them."""


def pytest_pmu_machine(config: pytest.Config) -> Mapping[str, Any] | None:
    """Return entries to add to a session's description of the machine. They must fit in JSON."""


def pytest_pmu_measured(config: pytest.Config, measurement: Mapping[str, Any]) -> None:
    """A region has been measured. `measurement` is one entry of `pytest-pmu show --format json`."""


def pytest_pmu_compared(config: pytest.Config, comparison: Mapping[str, Any]) -> None:
    """The run has been held against its baseline. `comparison` is `pytest-pmu diff --format json`."""
