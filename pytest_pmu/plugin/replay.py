"""Reporting a test that the runner has already run.

pytest takes the test through its usual protocol with nothing to set up or call, and each report is swapped
for the real one. So marks, rerun plugins and `-x` work as they do for any test.
"""

import os
import warnings

import pytest

from pytest_pmu.plugin import private
from pytest_pmu.plugin.judge import Ruling
from pytest_pmu.plugin.runner.runner import one_line
from pytest_pmu.plugin.trial import Trial

_PHASES = ("setup", "runtest", "teardown")


def enforce(item: pytest.Item, ruling: Ruling | None) -> None:
    if ruling is None:
        return
    if ruling.action == "fail":
        raise pytest.fail.Exception(ruling.message, pytrace=False) from None
    if ruling.action == "skip":
        raise pytest.skip.Exception(ruling.message, _use_item_location=True) from None
    warnings.warn_explicit(
        pytest.PytestWarning(ruling.message), None, os.fspath(item.path), (item.location[1] or 0) + 1
    )


class Replay:
    def __init__(self, item: pytest.Item, trial: Trial) -> None:
        self._item = item
        self.trial = trial
        self._real: dict[str | None, pytest.TestReport] = {report.when: report for report in trial.reports}
        vars(item).update(setup=self._setup, runtest=self._call, teardown=_nothing)
        call = self._real.get("call")
        if (
            trial.ruling
            and call is not None
            and hasattr(call, "wasxfail")
            and not item.get_closest_marker("xfail")
        ):
            item.add_marker(pytest.mark.xfail(reason=call.wasxfail))  # the test added it as it ran

    def end(self) -> None:
        for phase in _PHASES:
            vars(self._item).pop(phase, None)

    def add_teardown(self, error: pytest.TestReport | str | None, sections: list[tuple[str, str]]) -> None:
        """The teardown of wider fixtures, which belongs to the last test that used them."""
        real = self._real.get("teardown")
        if real:
            real.sections += sections
        if isinstance(error, str):
            pytest.fail(error, pytrace=False)
        if error and not (real and real.failed):
            if real:
                error.sections, error.user_properties = real.sections, real.user_properties
            self._real["teardown"] = error

    def swap(self, stand_in: pytest.TestReport) -> pytest.TestReport:
        real = self._real.get(stand_in.when)
        if real is None or (stand_in.when != "call" and stand_in.failed and real.passed):
            return stand_in
        if stand_in.when == "call" and self.trial.ruling:
            for name in ("sections", "user_properties", "duration", "start", "stop"):
                setattr(stand_in, name, getattr(real, name))
            return stand_in
        return real

    def _setup(self) -> None:
        self._end_as(self._real.get("setup"))

    def _call(self) -> None:
        __tracebackhide__ = True
        for report in self.trial.subtest_reports:
            with private.uncaptured(self._item.config):
                self._item.ihook.pytest_runtest_logreport(report=report)
        enforce(self._item, self.trial.ruling)
        if not self.trial.ruling:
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


def _nothing() -> None:
    pass
