"""What a session says of its run, beside the tests."""

import json
from datetime import UTC, datetime
from typing import Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.machine import describe_machine
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Session
from pytest_pmu.sessions.redacting import redacted_value
from pytest_pmu.sessions.revision import describe_revision


def header_of(config: pytest.Config, settings: Settings, commit: str | None = None) -> Session:
    """For the working tree, or else for that commit."""
    machine = describe_machine()
    for added in reversed(config.hook.pytest_pmu_machine(config=config)):
        machine.update(_checked_entries(added))
    serves_benchmarks = config.getoption("pmu_benchmark") or config.getini("pmu_benchmark")
    header = Session(
        machine,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        revision=describe_revision(settings.root, commit) if commit else describe_revision(settings.root),
        tolerances=settings.tolerances,
        strict=settings.strict,
        has_unmarked=settings.everything or bool(serves_benchmarks),
    )
    return redacted_value(header)


def _checked_entries(entries: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(entries), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise PmuError(f"pytest_pmu_machine must return a dict that fits in JSON: {error}") from None
