"""Putting the result of an attempt into pytest's outcome and report of the test."""

import os
import re
import shlex
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache

import pytest

from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure.attempt import Attempt
from pytest_pmu.model import Measurement, Row, Status
from pytest_pmu.plugin import private
from pytest_pmu.plugin.link import Update
from pytest_pmu.plugin.packages import PACKAGES
from pytest_pmu.plugin.reports import status_of
from pytest_pmu.redaction import redacted, secrets_now
from pytest_pmu.sessions.packages import noted

_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def enforce(item: pytest.Item, ruling: Ruling, accept_command: Callable[[], str] | None) -> None:
    """Fail or skip the test, or warn. There is no `accept_command` against a revision."""
    lines = [*map(secrets_now().hide, (*ruling.own_causes, *ruling.gate_causes))]
    if ruling.rows:
        from pytest_pmu.report.failure import failure_message

        lines.append(failure_message(noted(ruling.rows, item.config.stash[PACKAGES].changes())))
        if any(row.new is not None and row.verdict != "not-comparable" for row in ruling.rows):
            lines.append(_how_to_accept(ruling.rows, accept_command))
    message = "\n".join(dict.fromkeys(filter(None, lines)))
    if ruling.action == "fail":
        raise pytest.fail.Exception(message, pytrace=False) from None
    if ruling.action == "skip":
        raise private.skip_at_test(message) from None
    warnings.warn_explicit(
        pytest.PytestWarning(message), None, os.fspath(item.path), (item.location[1] or 0) + 1
    )


def _how_to_accept(rows: Sequence[Row], accept_command: Callable[[], str] | None) -> str:
    test = rows[0].test
    if accept_command is None:
        from pytest_pmu.gate.acceptance_lines import lines_to_accept
        from pytest_pmu.report.failure import HOW_TO_ACCEPT

        lines = lines_to_accept(rows, (), strict=True)
        return "\n".join([HOW_TO_ACCEPT, *lines]) if lines else ""
    if not (command := accept_command()):
        return "To accept it, run again with --pmu-record=FILE, and give that file to `pytest-pmu accept`."
    return f"To accept it: {command} {'-k=' if test.startswith('-') else '-k '}{shlex.quote(test)}"


def update_from(test: str, attempt: Attempt, report: pytest.TestReport, *, comparing: bool) -> Update:
    """What the controller must know of a report. Failing the gate is no status: the rows say it."""
    ruling = attempt.ruling if report.when == "call" else None
    by_gate = ruling and ruling.action == "fail" and (ruling.rows or ruling.gate_causes)
    # An xfail mark speaks of the test's result and bounds. pytest offers no way round it but this.
    if hasattr(report, "wasxfail") and (by_gate or (comparing and ruling and not ruling.only_bounds)):
        report.outcome = "failed"
        del report.wasxfail
    status = None
    if report.failed and not (by_gate and ruling and not ruling.own_causes):
        status = status_of("failed", report)
        if ruling:  # the text is ours, such as that of a broken bound
            status = status._replace(brief="")
    elif report.when != "teardown" and not attempt.measurements:
        status = status_of("skipped", report) if report.skipped else Status("skipped", "nothing was counted")
    return Update(test, None if report.when == "teardown" else attempt.measurements, status)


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
