"""Reports and warnings as plain data, to pass between processes."""

import sys
import warnings
from typing import Any

import pytest

PlainWarning = tuple[str, str, str, str, int]
_SCALARS = frozenset({type(None), str, int, float, bool, bytes})


def report_to_plain(config: pytest.Config, report: pytest.TestReport) -> dict[str, Any]:
    if report.when == "call":
        # This is where pytest fails a test for its subtests.
        config.hook.pytest_report_teststatus(report=report, config=config)
    data: dict[str, Any] = _plain(config.hook.pytest_report_to_serializable(config=config, report=report))
    return data


def report_from_plain(item: pytest.Item, data: Any) -> pytest.TestReport:
    # The id may differ here, as under xdist's loadgroup. pytest keeps every report, so they share the rest.
    data = {sys.intern(key): value for key, value in data.items()} | {"nodeid": item.nodeid}
    data["keywords"] = {
        sys.intern(word) if type(word) is str else word: value for word, value in data["keywords"].items()
    }
    if data["location"] == item.location:
        data["location"] = item.location
    report: pytest.TestReport = item.config.hook.pytest_report_from_serializable(
        config=item.config, data=data
    )
    return report


def _plain(value: Any) -> Any:
    """Plugins and `record_property` put anything on a report."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        return {
            key if type(key) is str else _plain(key): member if type(member) in _SCALARS else _plain(member)
            for key, member in value.items()
        }
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return str(value)


def warning_to_plain(message: warnings.WarningMessage) -> PlainWarning:
    category = message.category
    return str(message.message), category.__module__, category.__name__, message.filename, message.lineno


def warning_from_plain(plain: PlainWarning) -> warnings.WarningMessage:
    text, module, name, filename, line = plain
    category = getattr(sys.modules.get(module), name, None)
    if not (isinstance(category, type) and issubclass(category, Warning)):
        text, category = f"{name}: {text}", Warning
    return warnings.WarningMessage(text, category, filename, line)
