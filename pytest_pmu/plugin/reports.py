"""pytest's reports and warnings, and their plain form in which they pass between processes."""

import sys
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

import pytest

from pytest_pmu.model import Status
from pytest_pmu.redaction import secrets_now
from pytest_pmu.tracebacks import exception_at, exception_in

PlainWarning = tuple[str, str, str, str, int]
_SCALARS = frozenset({type(None), str, int, float, bool, bytes})
_ONE_LINE = "pmu_one_line"
LONGEST_CAUSE = 300


class Reports(NamedTuple):
    """What pytest said of one run of a test: `TestReport`s, or from a worker their plain form."""

    phases: tuple[Any, ...] = ()
    subtests: tuple[Any, ...] = ()
    warnings: tuple[PlainWarning, ...] = ()
    """Only from a worker."""
    expects_failure: bool = False
    """Only in the plain form: an xfail mark applies to the test."""

    @property
    def failure(self) -> str | None:
        """Why the run cannot be measured. A body that passes against its xfail mark can."""
        for report in (*self.phases, *self.subtests):
            is_skipped_subtest = report.skipped and hasattr(report, "context")
            if not (report.passed or _is_strict_xpass(report) or is_skipped_subtest):
                return type_and_place(report) or one_line(report)
        return None

    @property
    def status(self) -> Status | None:
        """None if the run passed."""
        for report in (*self.phases, *self.subtests):
            if report.failed:
                return status_of("failed", report)
        return next((status_of("skipped", report) for report in self.phases if report.skipped), None)

    def with_teardown(
        self, item: pytest.Item, call: pytest.CallInfo[None], sections: Iterable[tuple[str, str]]
    ) -> "Reports":
        """With that of wider fixtures, which belongs to the last test that used them."""
        *earlier, teardown = self.phases
        if call.excinfo and not teardown.failed:
            own, teardown = teardown, pytest.TestReport.from_item_and_call(item, call)
            teardown.sections, teardown.user_properties = own.sections, own.user_properties
        teardown.sections += sections
        return self._replace(phases=(*earlier, teardown))

    def to_plain(self, config: pytest.Config, warnings: Iterable[PlainWarning]) -> "Reports":
        to_plain = partial(report_to_plain, config)
        expects_failure = any(hasattr(each, "wasxfail") or _is_strict_xpass(each) for each in self.phases)
        phases, subtests = (tuple(map(to_plain, each)) for each in (self.phases, self.subtests))
        return Reports(phases, subtests, tuple(warnings), expects_failure)

    def from_plain(self, item: pytest.Item) -> "Reports":
        """As it is, if it is not in the plain form."""
        if not any(isinstance(each, dict) for each in self.phases):
            return self
        from_plain = partial(report_from_plain, item)
        phases, subtests = (tuple(map(from_plain, each)) for each in (self.phases, self.subtests))
        return self._replace(phases=phases, subtests=subtests)


def _is_strict_xpass(report: pytest.TestReport) -> bool:
    return isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")


def one_line(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Why it failed or was skipped, without secrets."""
    hide = secrets_now().hide_in_quote
    if sent := getattr(report, _ONE_LINE, None):
        return hide(sent)
    if isinstance(report.longrepr, tuple):
        return hide(report.longrepr[2]).partition("\n")[0]
    crash = getattr(report.longrepr, "reprcrash", None)
    message = hide(str(crash.message if crash else report.longreprtext))
    lines = message.strip().splitlines() or [report.outcome]
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[0])


def type_and_place(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Such as "KeyError at shop/cart.py:12". Empty if the report is of no exception."""
    if report.passed or isinstance(report.longrepr, tuple):
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return exception_at(one_line(report), crash.path, crash.lineno)
    return exception_in(report.longreprtext)


def status_of(kind: Literal["failed", "skipped"], report: pytest.TestReport | pytest.CollectReport) -> Status:
    cause = one_line(report).removeprefix("Failed: ").removeprefix("Skipped: ")
    return Status(kind, cause[:LONGEST_CAUSE], brief=type_and_place(report))


def report_to_plain(config: pytest.Config, report: pytest.TestReport) -> dict[str, Any]:
    if report.when == "call":
        # This is where pytest fails a test for its subtests.
        config.hook.pytest_report_teststatus(report=report, config=config)
    data: dict[str, Any] = _plain(config.hook.pytest_report_to_serializable(config=config, report=report))
    if not report.passed:  # a fixture may have set secrets that only this process knows
        data[_ONE_LINE] = one_line(report)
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
