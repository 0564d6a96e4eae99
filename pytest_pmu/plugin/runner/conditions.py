"""What changes a test's counts beside its code, as the measuring process sees it."""

import platform
import sys
from collections.abc import Iterable, Mapping
from functools import cache

import pytest

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.model import WHERE_IT_MATTERS


@cache
def of_backend(backend: str) -> Mapping[str, str]:
    python = f"{platform.python_implementation()} {platform.python_version()}{sys.flags.optimize * ' -O'}"
    if backend != "python":  # bytecodes are the same whichever compiler built the interpreter
        python += f" ({' '.join(platform.python_build())}, {platform.python_compiler()})"
    return {"Python build": python, **backend_named(backend).conditions()}


def emitted(reports: Iterable[pytest.TestReport], *streams: str) -> bool:
    titles = {f"Captured {stream} call" for stream in streams}
    return any(title in titles for report in reports for title, _ in report.sections)


def of_output(config: pytest.Config, reports: list[pytest.TestReport]) -> dict[str, str]:
    """The cost of printing and logging depends on pytest's options, which otherwise do not matter."""
    found = {}
    capture = config.getoption("capture", "no")
    if capture == "no" or emitted(reports, "stdout", "stderr"):
        found[f"{WHERE_IT_MATTERS}capture of output"] = f"--capture={capture}"
    if config.pluginmanager.has_plugin("logging-plugin"):
        names = ("log_level", "log_cli", "log_cli_level", "log_file_level")
        given = [
            f"{name}={value}"
            for name in names
            if (value := config.getoption(name, None) or config.getini(name))
        ]
        if given or emitted(reports, "log"):
            found[f"{WHERE_IT_MATTERS}logging"] = " ".join(given) or "the default"
    return found
