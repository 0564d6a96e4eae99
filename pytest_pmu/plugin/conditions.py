"""The options of pytest that change a test's counts."""

from collections.abc import Iterable, Sequence

import pytest

from pytest_pmu.model import LOGGING_CONDITION, OUTPUT_CONDITION


def emitted(reports: Iterable[pytest.TestReport], *streams: str) -> bool:
    titles = {f"Captured {stream} call" for stream in streams}
    return any(title in titles for report in reports for title, _ in report.sections)


def of_output(config: pytest.Config, reports: Sequence[pytest.TestReport]) -> dict[str, str]:
    """The cost of printing and logging depends on pytest's options, which otherwise do not matter."""
    found = {}
    capture = config.getoption("capture", "no")
    if capture == "no" or emitted(reports, "stdout", "stderr"):
        found[OUTPUT_CONDITION] = f"--capture={capture}"
    if config.pluginmanager.has_plugin("logging-plugin"):
        names = ("log_level", "log_cli", "log_cli_level", "log_file_level")
        given = [
            f"{name}={value}"
            for name in names
            if (value := config.getoption(name, None) or config.getini(name))
        ]
        if given or emitted(reports, "log"):
            found[LOGGING_CONDITION] = " ".join(given) or "the default"
    return found
