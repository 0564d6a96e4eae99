"""Putting a test's result and the gate's verdict into pytest's outcome and report of the test."""

import os
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache

import pytest

from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure.planned import Result
from pytest_pmu.model import Measurement, Status
from pytest_pmu.plugin import private
from pytest_pmu.plugin.link import Update
from pytest_pmu.plugin.reports import LONGEST_CAUSE, status_of
from pytest_pmu.redaction import redacted, secrets_now

_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def message_of(ruling: Ruling) -> str:
    lines = (*map(secrets_now().hide, ruling.own_causes), *ruling.gate_causes)
    return "\n".join(dict.fromkeys(filter(None, lines)))


def enforce(item: pytest.Item, ruling: Ruling) -> None:
    """Fail or skip the test, or warn."""
    message = message_of(ruling)
    if ruling.action == "fail":
        raise pytest.fail.Exception(message, pytrace=False) from None
    if ruling.action == "skip":
        raise private.skip_at_test(message) from None
    warnings.warn_explicit(
        pytest.PytestWarning(message), None, os.fspath(item.path), (item.location[1] or 0) + 1
    )


def overrule_marks(report: pytest.TestReport, ruling: Ruling | None, *, steady: bool) -> None:
    """An xfail or skip mark speaks of the test's result and bounds. It excuses nothing else."""
    if ruling is None or ruling.action != "fail" or not report.skipped or hasattr(report, "context"):
        return
    if ruling.gate_causes or (steady and not ruling.only_bounds):
        report.outcome, report.longrepr = "failed", message_of(ruling)
        vars(report).pop("wasxfail", None)


def status_in(result: Result) -> Status | None:
    """For a session. Failing the gate is no status: the rows say it."""
    ruling = result.ruling
    cause = secrets_now().hide_in_quote(ruling.own_causes[0]) if ruling and ruling.own_causes else ""
    cause = cause.partition("\n")[0][:LONGEST_CAUSE]
    if ruling and ruling.action == "fail" and cause:
        if not (ruling.only_bounds and result.reports and result.reports.expects_failure):
            return Status("failed", cause)
    elif result.status:
        return result.status
    return None if result.measurements else Status("skipped", cause or "nothing was counted")


def update_from(test: str, result: Result, report: pytest.TestReport) -> Update:
    """The same in a plain run, where pytest's own run of the test may be the measured one."""
    ruling = result.ruling if report.when == "call" else None
    status = None
    if report.failed and not (ruling and ruling.gate_causes and not ruling.own_causes):
        status = status_of("failed", report)
        if ruling:  # the text is ours, such as that of a broken bound
            status = status._replace(brief="")
    elif report.when != "teardown" and not result.measurements:
        status = status_of("skipped", report) if report.skipped else Status("skipped", "nothing was counted")
    return Update(test, None if report.when == "teardown" else result.measurements, status)


def junit_properties(measurements: Sequence[Measurement]) -> list[tuple[str, object]]:
    return [
        (_property_name(measurement.region, reading.name), reading.value)
        for measurement in measurements
        for reading in measurement.readings
        if reading.value is not None
    ]


@lru_cache(maxsize=1024)
def _property_name(region: str | None, figure: str) -> str:
    """pytest keeps every report, so they share their strings."""
    name = f"pmu.{redacted(region)}.{redacted(figure)}" if region else f"pmu.{redacted(figure)}"
    return re.sub(_NOT_IN_XML, lambda found: f"#x{ord(found[0]):02X}", name)  # as pytest escapes a value
