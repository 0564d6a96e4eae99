"""What pytest says of the tests that the gate fails, and of a run that it fails as a whole."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pytest

from pytest_pmu.gate.acceptance_lines import lines_to_let_leave
from pytest_pmu.gate.accounts import account_for
from pytest_pmu.model import Finding, Outcome, Row
from pytest_pmu.report.failure import HOW_TO_ACCEPT, failure_message
from pytest_pmu.report.findings import (
    HOW_TO_TELL_GROWTH,
    detail_lines,
    edits_of,
    finding_lines,
    scaling_test,
    title_of,
)
from pytest_pmu.report.text import printable


def gate_failures(outcome: Outcome, accept_command: str | None) -> dict[str, list[str]]:
    """The lines of each such test's failure. There is no `accept_command` against a revision."""
    comparison, new = outcome.comparison, outcome.comparison.new
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in comparison.rows:
        rows[row.test].append(row)
    to_excuse = set(account_for(comparison, strict=False).to_excuse)
    failures: defaultdict[str, list[str]] = defaultdict(list)
    for test, cause, fails in outcome.accounts.uncompared:
        status = new.statuses.get(test)
        is_said = (status and status.kind == "failed") or any(row.fails and row.reason for row in rows[test])
        if fails and not is_said:
            failures[test].append(f"not compared: {cause}")
        if test in to_excuse:
            failures[test] += [HOW_TO_ACCEPT, *lines_to_let_leave([test], ())]
            if accept_command:
                failures[test].append(f"Or change the baseline: {accept_command} --prune {_selecting(test)}")
    for test, its_rows in rows.items():
        red = [row for row in its_rows if row.fails or (new.strict and row.verdict == "inconclusive")]
        shown = [*red, *(row for row in its_rows if row.verdict == "improved")]
        if red and accept_command is not None:
            failures[test][:0] = [failure_message(shown), _how_to_accept(red, accept_command)]
        elif red and (lines := _with_causes_once(test, shown, outcome.findings)):
            failures[test][:0] = lines
    return dict(failures)


def _with_causes_once(test: str, rows: Sequence[Row], findings: Sequence[Finding]) -> list[str]:
    """A finding is told by the test with its worst effect. Of the unmarked tests, only that one fails."""
    own = [each for each in findings if each.to_accept and test in each.tests]
    leading = [each for each in own if each.tests[0] == test]
    if rows[0].evidence:
        lines = [line for each in leading for line in finding_lines(each)]
    else:
        told = [row for each in own if each not in leading for row in each.rows]
        lines = [failure_message([replace(row, culprits=()) if row in told else row for row in rows])]
        lines += detail_lines([edit for each in leading for edit in edits_of(each)])
        lines += (title_of(each) for each in leading if each.tests[1:])
        lines += (f"  for the cause, see {printable(each.tests[0])}" for each in own if each not in leading)
    if growth := next(filter(None, map(scaling_test, leading)), None):
        lines += [HOW_TO_TELL_GROWTH, *(f"  {line}" for line in growth)]
    return (
        [*lines, HOW_TO_ACCEPT, *(printable(line) for each in leading for line in each.to_accept.split("\n"))]
        if leading
        else lines
    )


def _how_to_accept(rows: Sequence[Row], accept_command: str) -> str:
    if all(row.new is None or row.verdict == "not-comparable" for row in rows):
        return ""
    if not accept_command:
        return "To accept it, run again with --pmu-record=FILE, and give that file to `pytest-pmu accept`."
    return f"To accept it: {accept_command} {_selecting(rows[0].test)}"


def _selecting(test: str) -> str:
    return f"-k={shlex.quote(test)}" if test.startswith("-") else f"-k {shlex.quote(test)}"


def report_failure(session: pytest.Session, name: str, text: str) -> None:
    """As a test of its own, where none that ran can carry it, so that the terminal and JUnit are red too."""
    path, _, function = name.partition("::")
    if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
        reporter.ensure_newline()
    session.config.hook.pytest_runtest_logstart(nodeid=name, location=(path, None, function or name))
    session.testscollected += 1  # any earlier, the line before would end at less than 100%
    for when, outcome, message in (
        ("setup", "passed", None),
        ("call", "failed", text),
        ("teardown", "passed", None),
    ):
        report = pytest.TestReport(name, (path, None, function or name), {}, outcome, message, when)  # type: ignore[arg-type]
        session.config.hook.pytest_runtest_logreport(report=report)
