"""A pytest plugin that keeps only the tests that need hardware, and lets none of them skip."""

import json
import os
from pathlib import Path

import pytest

WANTED = "PMU_GUEST_WANTED"
"""Whose tests to keep: "pmu" for those that any PMU can run, "guest" for the rest, or both with a comma."""
FILES = "PMU_GUEST_FILES"
"""A JSON list of the only files to collect, which saves importing the others under emulation."""


def _place(item):
    things = {thing for marker in item.iter_markers("needs") for thing in marker.args}
    return next((place for place in ("guest", "pmu") if place in things), None)


def pytest_ignore_collect(collection_path, config):
    if FILES not in os.environ:
        return None
    files = [config.rootpath / name for name in json.loads(os.environ[FILES])]
    return None if any(Path(file).is_relative_to(collection_path) for file in files) else True


def pytest_collection_modifyitems(config, items):
    wanted = os.environ[WANTED].split(",")
    config.hook.pytest_deselected(items=[item for item in items if _place(item) not in wanted])
    items[:] = [item for item in items if _place(item) in wanted]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a hardware test must not skip here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped and FILES in os.environ:
        report.outcome = "failed"
        report.longrepr = f"a file with hardware tests must not skip here. {report.longrepr[2]}"
    return report
