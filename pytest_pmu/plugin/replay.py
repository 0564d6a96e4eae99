"""Reporting a test that the runner has already run.

pytest takes the test through its usual protocol with nothing to set up or call, and each report is swapped
for the real one. So marks, rerun plugins and `-x` work as they do for any test.
"""

from collections.abc import Callable

import pytest

from pytest_pmu.plugin import private
from pytest_pmu.plugin.reports import Reports, one_line, warning_from_plain

_PHASES = ("setup", "runtest", "teardown")


class Replay:
    def __init__(self, item: pytest.Item, reports: Reports, enforce: Callable[[], None] | None) -> None:
        """`enforce` gives the test the outcome of its ruling, if it has one."""
        self._item, self._subtests, self._enforce = item, reports.subtests, enforce
        self._real: dict[str | None, pytest.TestReport] = {report.when: report for report in reports.phases}
        vars(item).update(setup=self._setup, runtest=self._call, teardown=tuple)
        xfail = getattr(self._real.get("call"), "wasxfail", None)
        if enforce and xfail is not None and not item.get_closest_marker("xfail"):
            item.add_marker(pytest.mark.xfail(reason=xfail))  # the test added it as it ran
        for plain in reports.warnings:
            arguments = {"warning_message": warning_from_plain(plain), "when": "runtest", "location": None}
            item.ihook.pytest_warning_recorded.call_historic(kwargs={**arguments, "nodeid": item.nodeid})

    def end(self) -> None:
        for phase in _PHASES:
            vars(self._item).pop(phase, None)

    def swap(self, stand_in: pytest.TestReport) -> pytest.TestReport:
        real = self._real.get(stand_in.when)
        if real is None or (stand_in.when != "call" and stand_in.failed and real.passed):
            return stand_in
        if stand_in.when == "call" and self._enforce:
            for name in ("sections", "user_properties", "duration", "start", "stop"):
                setattr(stand_in, name, getattr(real, name))
            return stand_in
        return real

    def _setup(self) -> None:
        self._end_as(self._real.get("setup"))

    def _call(self) -> None:
        __tracebackhide__ = True
        for report in self._subtests:
            with private.uncaptured(self._item.config):
                self._item.ihook.pytest_runtest_logreport(report=report)
        if self._enforce:
            self._enforce()
        else:
            self._end_as(self._real.get("call"))

    def _end_as(self, real: pytest.TestReport | None) -> None:
        """For plugins that watch the exception. The debugger has already stopped at the real one."""
        if (
            real is None
            or real.passed
            or (real.when == "call" and self._item.config.getoption("usepdb", False))
        ):
            return
        (pytest.fail if real.failed else pytest.skip)(one_line(real))
